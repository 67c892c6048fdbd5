"""HDF5, and the formats built on it: netCDF-4 and MATLAB 7.3."""

import re
from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.arrays import Wanted, read_from
from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.formats.stored import Container, StoredArray, last_name, text_in

_MATLAB_NUMBERS = (b"double", b"single", b"logical", b"int", b"uint")
_TEXTS = ("Map_Info", "EPSG Code")
_EOS_STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def open_hdf5(path: Path, wanted: Wanted) -> Reader:
    file = h5py.File(path)
    try:
        return read_from(path, _contents(file, path), wanted, file.close)
    except BaseException:
        file.close()
        raise


def _contents(file: h5py.File, path: Path) -> Container:
    """The numeric datasets, those of MATLAB 7.3 with their axes turned back to MATLAB's order."""
    arrays, notes, texts = {}, {}, {}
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
        if "MATLAB_class" not in item.attrs:
            arrays[name] = StoredArray(
                item.shape or (),
                item.dtype,
                item.__getitem__,
                item.chunks,
                axis_names=eos_axes.get(last_name(name)) or tuple(map(_axis_name, item.dims)),
                attributes=item.attrs,
                reopen=partial(_whole, path, name),
            )
        elif np.bytes_(item.attrs["MATLAB_class"]).startswith(_MATLAB_NUMBERS):
            chunks = item.chunks and item.chunks[::-1]
            arrays[name] = StoredArray(
                item.shape[::-1],
                item.dtype,
                lambda key: item[key[::-1]].T,
                chunks,
                column_major=True,
                reopen=lambda: _whole(path, name).T,
            )

    file.visititems(collect)
    is_netcdf = "_NCProperties" in file.attrs or path.suffix.lower() in (".nc", ".nc4")
    return Container(arrays, ChainMap(texts, file.attrs), notes, is_netcdf)


def _whole(path: Path, name: str) -> NDArray:
    with h5py.File(path) as file:
        return np.asarray(file[name][()])


def _axis_name(axis: Any) -> str:
    return axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "")
