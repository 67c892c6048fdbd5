"""HDF5, and the formats built on it: netCDF-4 and MATLAB 7.3."""

import re
from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.stored import Container, StoredArray, last_name, text_in

_MATLAB_NUMBERS = (b"double", b"single", b"logical", b"int", b"uint")
_TEXTS = ("Map_Info", "EPSG Code")
_EOS_STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def hdf5_contents(path: Path) -> Container:
    """The numeric datasets, those of MATLAB 7.3 with their axes turned back to MATLAB's order."""
    file, arrays, notes, texts = h5py.File(path), {}, {}, {}
    structure = text_in({"": file[_EOS_STRUCTURE][()]}, "") if _EOS_STRUCTURE in file else ""
    fields = re.findall(r'FieldName="([^"]+)"[^(]*DimList=\(([^)]+)', structure)
    eos_axes = {name: tuple(re.findall('"([^"]+)"', listed)) for name, listed in fields}

    def collect(name: str, item: h5py.HLObject) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#"):
            return
        notes[name] = item.attrs
        if last_name(name) in _TEXTS and item.size == 1:
            texts[last_name(name)] = item[()]
        if item.dtype.kind not in "biuf" or text_in(item.attrs, "NAME").startswith(_BARE_DIMENSION):
            return
        axes = eos_axes.get(last_name(name)) or tuple(map(_axis_name, item.dims))
        fetch = partial(_fetch, path, name, item)
        array = StoredArray(item.shape or (), item.dtype, fetch, item.chunks, axes, item.attrs)
        if "MATLAB_class" not in item.attrs:
            arrays[name] = array
        elif np.bytes_(item.attrs["MATLAB_class"]).startswith(_MATLAB_NUMBERS):
            arrays[name] = array.transposed()

    file.visititems(collect)
    is_netcdf = "_NCProperties" in file.attrs or path.suffix.lower() in (".nc", ".nc4")
    return Container(arrays, ChainMap(texts, file.attrs), notes, is_netcdf, file.close)


def _fetch(path: Path, name: str, item: h5py.Dataset, key: tuple[slice, ...]) -> NDArray:
    """The file is opened anew once it is closed, since a swath's places outlive their scene."""
    if item:
        return item[key]
    with h5py.File(path) as file:
        return file[name][key]


def _axis_name(axis: Any) -> str:
    return axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "")
