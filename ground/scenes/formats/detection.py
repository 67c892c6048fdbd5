"""Which reader a file needs, told by its content."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight.core.raw import RAW_SUFFIX
from orbayes.ground.scenes.formats.arrays import ArrayReader, Wanted, read_from
from orbayes.ground.scenes.formats.envi import described_by
from orbayes.ground.scenes.formats.fetched import FetchedReader
from orbayes.ground.scenes.formats.gdal_names import absolute_name, is_gdal_name, variable_in
from orbayes.ground.scenes.formats.numpy_files import npy_array, npz_arrays
from orbayes.ground.scenes.formats.rasters import RasterReader, open_dataset
from orbayes.ground.scenes.formats.reader import Reader, find_variable
from orbayes.ground.scenes.formats.stored import Container, StoredArray, readable
from orbayes.ground.scenes.options import FileOrArray
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats import envi

# What counts as a scene in a folder. A file that is named may have any suffix.
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".lan", ".npy")
CONTAINER_SUFFIXES = (".npz", ".mat", ".h5", ".hdf5", ".he5", ".nc", ".ccsds123")
SIDECAR_SUFFIXES = (*envi.SIDECAR_SUFFIXES, ".qml", ".qmd", ".dbf", ".shx", ".cpg", ".qix", ".sbn", ".sbx")


def open_reader(source: FileOrArray, wanted: Wanted) -> Reader:
    if isinstance(source, np.ndarray):
        return _array_in_memory(source, wanted)
    path = Path(source)
    if is_gdal_name(source) and (named := variable_in(source)):
        path, wanted = named[0], replace(wanted, variable=named[1])
    elif is_gdal_name(source):
        return _raster(absolute_name(source), wanted)
    if not path.exists():
        raise OrbayesError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() in (".shp", ".geojson"):
        raise OrbayesError(f"{path} holds points or polygons, not a scene. Give it with --labels or --mask.")
    if path.suffix.lower() == ".hdr":
        path = described_by(path)
    if not path.is_file():
        return _raster(path, wanted)
    with path.open("rb") as file:
        magic = file.read(8)
    if not magic:
        raise FileFormatError(f"{path} is empty. Check that it was copied whole.")
    if path.suffix.lower() == RAW_SUFFIX:
        return FetchedReader(path)
    with readable(path):
        if container := _container(path, magic):
            return read_from(path, container, wanted)
    return _raster(path, wanted)


def _container(path: Path, magic: bytes) -> Container | None:
    """The arrays in a file, or None if it is one for GDAL."""
    suffix = path.suffix.lower()
    if magic.startswith(b"\x93NUMPY"):
        return Container({path.stem: npy_array(path)})
    if suffix == ".npz":
        return Container(npz_arrays(path))
    # h5py and scipy are imported only when needed, since they take a tenth of the memory of classifying.
    if magic.startswith((b"\x89HDF", b"MATLAB 7")) or suffix in (".h5", ".hdf5", ".he5"):
        from orbayes.ground.scenes.formats.hdf5 import hdf5_contents

        return hdf5_contents(path)
    if magic.startswith((b"CDF\x01", b"CDF\x02")):
        from orbayes.ground.scenes.formats.netcdf3 import netcdf3_contents

        return netcdf3_contents(path)
    if suffix == ".mat":
        from orbayes.ground.scenes.formats.matlab import matlab_arrays

        return Container(matlab_arrays(path))
    return None


def _array_in_memory(array: np.ndarray, wanted: Wanted) -> Reader:
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64 if wanted.flat else np.float32), np.nan)
    return ArrayReader("the array", "", Container({"": StoredArray.of(array)}), wanted)


def _raster(path: str | Path, wanted: Wanted) -> Reader:
    if wanted.index and not wanted.flat:
        raise OrbayesError(f"--index is {wanted.index}, but {path} is one date. Choose bands with --bands.")
    dataset = open_dataset(path)
    if dataset.subdatasets and (not dataset.count or wanted.variable):
        with dataset:
            dataset = open_dataset(_subdataset(dataset, path, wanted))
    elif wanted.variable and dataset.driver != "netCDF":
        raise OrbayesError(f"{path} is one raster, with no array {wanted.variable!r}. Leave that option out.")
    if not dataset.count:
        raise FileFormatError(f"{path} holds no bands. Give an image.")
    return RasterReader(dataset, str(path))


def _subdataset(dataset: Any, path: str | Path, wanted: Wanted) -> str:
    names = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    parts = {name.rpartition(str(path))[2].strip('":/'): name for name in names}
    found = find_variable(wanted.variable, parts) if wanted.variable else None
    if found is None:
        flag = "--label-variable" if wanted.flat else "--variable"
        raise OrbayesError(f"{path} holds the rasters {', '.join(parts)}. Choose one with {flag}.")
    return parts[found]
