"""Captures as cameras write them."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.bands import band_table, bands_in
from orbayes.flight.core.calls import file_storage, memory_storage, text_of
from orbayes.shared.errors import CaptureIncomplete, FileFormatError, OrbayesError
from orbayes.shared.formats import envi
from orbayes.shared.formats.description import Band
from orbayes.shared.navigation.places import Places
from orbayes.shared.navigation.placing import navigation_beside, place_capture

# In the order of `orb_sample`.
SAMPLE_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8")

_WHAT_FLIGHT_READS = (
    "Flight reads raw captures with a header, and .npy files; `orbayes classify` reads other formats."
)


@dataclass(frozen=True, eq=False)
class Capture:
    """A (rows, columns, bands) cube in memory or on disk. Make one with `open` or `from_array`.

    Attributes
    ----------
    files
        The data file, then its header and its navigation if it has them.
    bands
        The wavelengths, widths, gains and offsets that the header declares, or None.
    sun_elevation, exposure_time
        In degrees and in milliseconds, where the header or the navigation gives them.
    places, warnings
        Where the pixels lie, by ``NAME.nav`` or the header's `geo points`, and why either was not used.
    georeferencing
        The header's georeferencing lines, which products carry to the ground.
    time, target
        The header's `acquisition time` and `target` as written, which products carry too.
    """

    name: str
    shape: tuple[int, int, int]
    files: tuple[Path, ...] = ()
    bands: tuple[Band, ...] | None = None
    georeferencing: bytes = b""
    _: KW_ONLY
    time: str | None = None
    target: str | None = None
    sun_elevation: float | None = None
    exposure_time: float | None = None
    places: Places | None = None
    warnings: tuple[str, ...] = ()
    _dtype: np.dtype = field(repr=False)
    _layout: tuple[int, ...] = field(repr=False)  # offset, then the three strides, in bytes
    _nodata: float | None = field(default=None, repr=False)
    _array: NDArray[Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        rows, columns, _ = self.shape
        if not (0 < rows <= lib.ORB_MAX_HEIGHT and 0 < columns <= lib.ORB_MAX_WIDTH):
            raise OrbayesError(
                f"{self.name} has {rows:,} rows and {columns:,} columns. A capture needs 1 to "
                f"{lib.ORB_MAX_HEIGHT:,} rows and 1 to {lib.ORB_MAX_WIDTH:,} columns."
            )

    @property
    def wavelengths(self) -> tuple[float, ...] | None:
        """In nanometres, where the header gives them."""
        return tuple(band.wavelength for band in self.bands or () if band.wavelength) or None

    @classmethod
    def from_array(
        cls,
        cube: ArrayLike,
        nodata: float | None = None,
        *,
        georeferencing: bytes = b"",
        time: str | None = None,
        target: str | None = None,
        bands: Sequence[Band] | None = None,
        sun_elevation: float | None = None,
        exposure_time: float | None = None,
    ) -> "Capture":
        """View an array. `nodata` replaces the model's no-data value; NaN says that there is none."""
        name = "The capture"
        array = readable_cube(cube, name)
        if bands is not None and len(bands) != array.shape[2]:
            raise OrbayesError(
                f"{name} has {array.shape[2]} bands, but {len(bands)} are described. Describe each."
            )
        return cls(
            name,
            array.shape,
            bands=tuple(bands) if bands else None,
            georeferencing=georeferencing,
            time=time,
            target=target,
            sun_elevation=sun_elevation,
            exposure_time=exposure_time,
            _dtype=array.dtype,
            _layout=(0, *array.strides),
            _nodata=nodata,
            _array=array,
        )

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Capture":
        """Open a ``.npy`` file, or raw BIL, BIP or BSQ by its data file or its ENVI header.

        Raises
        ------
        CaptureIncomplete
            If the data is shorter than its header says.
        OrbayesError
            If it is longer, or is no capture that flight reads.
        """
        path = Path(path)
        if path.is_dir():
            raise OrbayesError(f"{path} is a folder. Name a capture file in it.")
        if not path.is_file():
            raise OrbayesError(f"There is no capture file {path}. Check the path.")
        return _open_npy(path) if path.suffix.lower() == ".npy" else _open_envi(*_envi_pair(path))

    @contextmanager
    def _opened(self, origin: tuple[int, int] = (0, 0)) -> Iterator[Any]:
        """An `orb_capture`. Files are read a row at a time, because mapped pages would count as memory."""
        if not all(0 <= start <= lib.ORB_MAX_HEIGHT for start in origin):
            raise OrbayesError(f"The origin is {origin}. Give a row and a column of 0 or more.")
        c = ffi.new("orb_capture *", {"encoding": encoding_of(self._dtype, self._nodata)})
        c.height, c.width, c.bands = self.shape
        c.first_row, c.first_column = origin
        c.offset, c.row_stride, c.pixel_stride, c.band_stride = self._layout
        c.declared = declared = band_table(self.bands) if self.bands else ffi.NULL  # noqa: F841 (keeps it alive)
        c.sun_elevation, c.exposure_time = self.sun_elevation or 0, self.exposure_time or 0
        if self._array is not None:
            c.storage = memory_storage(self._array)
            yield c
            return
        size = self.files[0].stat().st_size
        with self.files[0].open("rb") as file, file_storage(file, self.name, size) as storage:
            c.storage = storage[0]
            yield c

    def _rows(self, rows: range, columns: range, bands: list[int]) -> Iterator[NDArray[Any]]:
        """Part of each row, as (bands, columns) in this machine's byte order."""
        dtype, native = self._dtype, self._dtype.newbyteorder("=")
        if self._array is not None:
            chosen = np.asarray(bands)
            yield from (
                self._array[row, columns.start : columns.stop].T[chosen].astype(native) for row in rows
            )
            return
        offset, row_stride, pixel_stride, band_stride = self._layout
        line_bytes = (len(columns) - 1) * pixel_stride + dtype.itemsize
        with self.files[0].open("rb", buffering=0) as file:

            def read(row: int, near: list[int]) -> NDArray[Any]:
                file.seek(offset + row * row_stride + columns.start * pixel_stride + near[0] * band_stride)
                shape = near[-1] - near[0] + 1, len(columns)
                size = (shape[0] - 1) * band_stride + line_bytes
                if len(content := file.read(size)) < size:
                    raise CaptureIncomplete(f"{self.name} was cut short while it was read. Try again.")
                return np.ndarray(shape, dtype, content, 0, (band_stride, pixel_stride))[
                    np.subtract(near, near[0])
                ]

            groups = [bands] if band_stride <= row_stride else [[band] for band in bands]
            yield from (np.concatenate([read(row, near) for near in groups], dtype=native) for row in rows)


def readable_cube(cube: ArrayLike, name: str) -> NDArray[Any]:
    """The array itself where the core can read it in place, or else a copy."""
    array = np.asarray(cube)
    if array.ndim != 3 or array.dtype.kind not in "uif":
        raise OrbayesError(
            f"{name} holds {array.dtype} of shape {array.shape}. "
            "It must hold numbers as (rows, columns, bands)."
        )
    if array.dtype.str[1:] not in SAMPLE_TYPES:
        return array.astype(np.float32)
    return array if min(array.strides) >= 0 else array.copy()


def encoding_of(dtype: DTypeLike, nodata: float | None) -> dict[str, Any]:
    """The fields of an `orb_encoding`."""
    code = np.dtype(dtype).str
    return {
        "sample": SAMPLE_TYPES.index(code[1:]),
        "big_endian": code[0] == ">",
        "has_nodata": nodata is not None,
        "nodata": nodata or 0,
    }


def read_shape(files: envi.CaptureFiles) -> tuple[int, ...]:
    """Rows, columns and bands by the header alone, or nothing if it is no cube. Raises as `Capture.open`."""
    if files.data[0] == files.path:
        return shape if len(shape := _map_npy(files.path).shape) == 3 else ()
    _, c, _ = _parse_envi(files.data[0], files.path)
    return c.height, c.width, c.bands


def open_in_little_memory(files: envi.CaptureFiles, scratch: Path) -> Capture:
    """As `Capture.open`, but it searches no folder, and converts in `scratch` what the core cannot read."""
    if files.path.suffix.lower() != ".npy":
        return _open_envi(files.data[0], files.path) if len(files.data) == 1 else Capture.open(files.path)
    cube = _map_npy(files.path)
    if cube.ndim != 3 or cube.dtype.kind not in "uif" or cube.dtype.str[1:] in SAMPLE_TYPES:
        return _open_npy(files.path)
    with (converted := scratch / files.path.name).open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": cube.shape}
        )
        for row in range(len(cube)):  # each in a map of its own, because mapped pages count as memory
            file.write(_map_npy(files.path)[row].astype("<f4").tobytes())
    return _open_npy(converted)


def _open_npy(path: Path) -> Capture:
    mapped = _map_npy(path)
    array = readable_cube(mapped, str(path))
    # Other orders and types have no rows to read one at a time.
    by_rows = array.flags.c_contiguous and array.dtype == mapped.dtype
    layout, held = (mapped.offset if by_rows else 0, *array.strides), None if by_rows else array
    return Capture(str(path), array.shape, (path,), _dtype=array.dtype, _layout=layout, _array=held)


def _map_npy(path: Path) -> np.memmap:
    npy = np.lib.format
    with path.open("rb") as file:
        start = file.read(10)
        header_end = 10 + int.from_bytes(start[8:], "little")
        if npy.MAGIC_PREFIX.startswith(start[:6]) and path.stat().st_size < header_end:
            raise CaptureIncomplete(f"{path} is cut short: it ends within its header. Get the whole file.")
        file.seek(0)
        try:
            first = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
            if not dtype.hasobject:
                envi.check_size(path, file.tell() + math.prod(shape) * dtype.itemsize, "its header")
            return npy.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, TokenError) as error:  # numpy parses the header as Python
            raise FileFormatError(
                f"{path} is not a whole .npy array of numbers ({error}). Save it again."
            ) from error


def _parse_envi(data: Path, header_path: Path) -> tuple[bytes, Any, Any]:
    """The header's text, its `orb_capture` and its `orb_band`s, if it fits the data's size."""
    text = envi.header_bytes(header_path)
    if interleave := envi.interleave_in_name(data):
        text = f"interleave = {interleave}\n".encode() + text  # the header's own line comes later, and wins
    header = ffi.from_buffer("uint8_t[]", text), len(text)
    c, bad_key = ffi.new("orb_capture *"), ffi.new("char **")

    def refusal(cure: str) -> FileFormatError:
        key, value = ffi.string(bad_key[0]).decode(), lib.orb_envi_value(header, bad_key[0])
        found = f"has `{key} = {(text_of(value) or '')[:40]}`" if value.data else f"lacks `{key}`"
        return FileFormatError(f"{header_path} {found}. {cure}")

    if lib.orb_envi_parse(c, header, bad_key) != lib.ORB_OK:
        raise refusal(
            "Flight reads uncompressed, unpadded BIL, BIP or BSQ of ENVI data type 1 to 5, 12 or 13, "
            f"up to {lib.ORB_MAX_WIDTH:,} samples and {lib.ORB_MAX_BANDS:,} bands. Correct the header."
        )
    sample_bytes = np.dtype(SAMPLE_TYPES[c.encoding.sample]).itemsize
    envi.check_size(data, c.offset + c.height * c.width * c.bands * sample_bytes, header_path.name)
    bands = ffi.new("orb_band[]", c.bands)
    if lib.orb_envi_bands(bands, c.bands, header, bad_key) != lib.ORB_OK:
        raise refusal(f"Give a number for each of its {c.bands} bands.")
    return text, c, bands


def _open_envi(data: Path, header_path: Path) -> Capture:
    text, c, bands = _parse_envi(data, header_path)
    header = ffi.from_buffer("uint8_t[]", text), len(text)
    place = ffi.new("uint8_t[]", lib.orb_envi_georeferencing(header, ffi.NULL, 0))
    lib.orb_envi_georeferencing(header, place, len(place))
    acquisition = lib.orb_envi_acquisition(header)
    navigation = navigation_beside(header_path)
    placing = place_capture(text, (c.height, c.width), navigation)
    return Capture(
        str(data),
        (c.height, c.width, c.bands),
        (data, header_path, *filter(None, [navigation])),
        bands_in(bands, c.bands),
        bytes(place),
        time=text_of(acquisition.time),
        target=text_of(acquisition.target),
        exposure_time=c.exposure_time or None,
        sun_elevation=c.sun_elevation or placing.sun_elevation,
        places=placing.places,
        warnings=placing.warnings,
        _dtype=np.dtype("<>"[c.encoding.big_endian] + SAMPLE_TYPES[c.encoding.sample]),
        _layout=(c.offset, c.row_stride, c.pixel_stride, c.band_stride),
        _nodata=c.encoding.nodata if c.encoding.has_nodata else None,
    )


def _envi_pair(path: Path) -> tuple[Path, Path]:
    """The data file and the header, given either."""
    is_header = path.suffix.lower() == ".hdr"
    named = path.with_suffix("") if is_header else path
    if not envi.may_be_raw(named):
        raise FileFormatError(f"{named} is not a raw cube. {_WHAT_FLIGHT_READS}")
    if is_header:
        return envi.data_of(path), path
    if header := envi.header_of(path):
        return path, header
    raise OrbayesError(f"{path} has no ENVI header {path.stem}.hdr that describes it. {_WHAT_FLIGHT_READS}")
