"""The arrays in ``.npy`` and ``.npz`` files."""

import math
import zipfile
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np
import psutil
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from orbayes.ground.scenes.formats.stored import StoredArray
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats.envi import check_size

_MOST_MAPPED_BYTES = 32 * 2**20


def npy_array(path: Path) -> StoredArray:
    with path.open("rb") as file:
        shape, column_major, dtype = _npy_header(file)
        start = file.tell()
    if dtype.hasobject:
        raise FileFormatError(f"{path} holds pickled objects, which are unsafe to load. Save a plain array.")
    if (end := start + math.prod(shape) * dtype.itemsize) > path.stat().st_size:  # other arrays may follow
        check_size(path, end, "its header")
    shape = shape[::-1] if column_major else shape
    stored = StoredArray(shape, dtype, partial(_read_mapped, path, dtype, start, shape))
    return stored.transposed() if column_major else stored


def npz_arrays(path: Path) -> dict[str, StoredArray]:
    @cache
    def load(name: str) -> NDArray:
        with np.load(path, allow_pickle=False) as archive:
            return archive[name]

    def fetch(name: str, key: tuple[slice, ...]) -> NDArray:
        return load(name)[key].copy()

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
            if dtype.kind in "biuf":
                _check_claim(path, archive.getinfo(member), math.prod(shape) * dtype.itemsize)
                key = member.removesuffix(".npy")
                arrays[key] = StoredArray(shape, dtype, partial(fetch, key))
    return arrays


def _check_claim(path: Path, member: zipfile.ZipInfo, size: int) -> None:
    """numpy sets memory aside for all that a header claims, before it reads any of it."""
    claim = f"{path} claims {size:,} bytes for {member.filename}"
    if size > member.file_size:
        raise FileFormatError(f"{claim}, but holds {member.file_size:,}. The file is damaged or cut short.")
    if size > psutil.virtual_memory().total // 2:
        raise OrbayesError(
            f"{claim}, over half of this computer's memory, and an .npz file is read whole. "
            "Save the array as .npy, which is read in pieces."
        )


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy_format.read_magic(file) == (1, 0)
    return (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(file)


def _read_mapped(
    path: Path, dtype: np.dtype, start: int, shape: tuple[int, ...], key: tuple[slice, ...]
) -> NDArray:
    """Copy part of a C-ordered file through short-lived maps, since mapped pages count as our memory."""
    spans = [range(*part.indices(length)) for part, length in zip(key, shape, strict=True)]
    values = np.empty([len(span) for span in spans], dtype)
    slab_bytes = math.prod(shape[1:]) * dtype.itemsize
    step = max(_MOST_MAPPED_BYTES // slab_bytes, 1)
    for place in range(0, len(spans[0]), step):
        offset, count = start + spans[0][place] * slab_bytes, len(spans[0][place : place + step])
        if slab_bytes > _MOST_MAPPED_BYTES and len(shape) > 2:
            values[place] = _read_mapped(path, dtype, offset, shape[1:], key[1:])
        else:
            mapped = np.memmap(path, dtype, "r", offset, (count, *shape[1:]))
            values[place : place + count] = mapped[:, *key[1:]]
    return values
