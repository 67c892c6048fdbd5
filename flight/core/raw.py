"""Raw data for the downlink: a CCSDS 123.0-B-2 stream, then what makes it a placed cube.

See docs/formats/raw.md.
"""

import gzip
import json
import math
import mmap
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core.capture import SAMPLE_TYPES, Capture
from orbayes.flight.core.ccsds123 import KIND, MAX_SIDE, CodedStream, encoding, stream_settings
from orbayes.flight.core.raw_samples import Row, SampleCode, spoiled
from orbayes.shared.errors import FileFormatError, NewerFormatError, OrbayesError
from orbayes.shared.files import check_not_inputs, whole_file
from orbayes.shared.formats import envi
from orbayes.shared.formats.annotations import decoding
from orbayes.shared.navigation.places import Places, decode_places

RAW_SUFFIX = ".ccsds123"
RAW_MAGIC = b"ORBR"
RAW_VERSION = 1

_FOOTER = struct.Struct("<QIII4s")  # bytes of the stream and of the description, version, CRC-32, magic
_UNCHECKED_BYTES = 8  # the checksum and the magic
_LARGEST_DESCRIPTION = 2**23
_SPARE_BITS = 4  # a sample of noise costs up to two bits more than it had, and a flag
_SPARE_BYTES = 2**16
_BAND_KEYS = {
    "wavelength": "wavelength",
    "fwhm": "width",
    "data gain values": "gain",
    "data offset values": "offset",
}

Span = tuple[int, int] | None


@dataclass(frozen=True)
class RawSummary:
    """The size of a file that `write_raw` wrote, of its (rows, columns, bands), and of those uncompressed."""

    bytes: int
    shape: tuple[int, int, int]
    raw_bytes: int


class _Part:
    """What is asked for of a capture."""

    def __init__(self, capture: Capture, rows: Span, columns: Span, bands: Sequence[int] | None) -> None:
        count = capture.shape[2]
        self.bands = [int(band) for band in (range(count) if bands is None else bands)]
        if not self.bands or any(a >= b for a, b in pairwise([-1, *self.bands, count])):
            raise OrbayesError(
                f"{Path(capture.name).name} has bands 1 to {count}. Choose some of those, in rising order."
            )
        self.capture, self.header = capture, _header(capture)
        self.rows, self.columns = _checked(capture, rows, 0), _checked(capture, columns, 1)
        self.shape = len(self.rows), len(self.columns), len(self.bands)
        sample_bits = 8 * capture._dtype.itemsize + _SPARE_BITS
        self.most_bytes = math.prod(self.shape) * sample_bits // 8 + len(self.header) + _SPARE_BYTES

    def read(self) -> Iterator[Row]:
        return self.capture._rows(self.rows, self.columns, self.bands)


def write_raw(
    capture: Capture,
    out: str | os.PathLike[str],
    *,
    rows: Span = None,
    columns: Span = None,
    bands: Sequence[int] | None = None,
    error: float = 0,
    nodata: float | None = None,
    overwrite: bool = False,
) -> RawSummary:
    """Compress a capture, or part of one, in memory that does not grow with its height.

    Parameters
    ----------
    rows, columns
        The first, counted from 0, and one past the last. At most 65,536 of each. By default all.
    bands
        Rising indices from 0. By default all.
    error
        The largest error in a sample, in stored units. With 0 every bit is kept. No-data stays exact.
    nodata
        The stored value of no-data, if the capture states none.

    Raises
    ------
    OrbayesError
        If the part lies outside the capture, or the file would pass `raw_bytes_at_most`.
    """
    part, out = _Part(capture, rows, columns, bands), Path(out)
    if not 0 <= error < math.inf:
        raise OrbayesError(f"The largest error is {error}. Give 0 for lossless, or a number above it.")
    nodata = nodata if capture._nodata is None else capture._nodata
    nodata = nodata if nodata is not None and math.isfinite(nodata) else None
    check_not_inputs([out], capture.files)
    with whole_file(out, overwrite=overwrite) as draft, draft.open("w+b") as file:
        code = SampleCode.choose(capture._dtype.newbyteorder("="), error, nodata, part.read())
        error = (float(error) if code.step else 0) if code.dtype.kind == "f" else min(int(error), 2**16)
        with tempfile.TemporaryFile(dir=out.parent) as exact:
            _write_samples(part, code, error, nodata, file, exact)
            stream_bytes = file.tell()
            exact.seek(0)
            shutil.copyfileobj(exact, file)
        _write_ending(file, stream_bytes, _description(part, code, error, nodata))
        size = file.tell()
    return RawSummary(size, part.shape, math.prod(part.shape) * code.dtype.itemsize)


def raw_bytes_at_most(
    capture: Capture, rows: Span = None, columns: Span = None, bands: Sequence[int] | None = None
) -> int:
    """The storage to keep free for `write_raw` with these arguments: a little more than the samples take."""
    return _Part(capture, rows, columns, bands).most_bytes


def _checked(capture: Capture, span: Span, axis: int) -> range:
    name, word, size = Path(capture.name).name, ("rows", "columns")[axis], capture.shape[axis]
    first, end = (0, size) if span is None else span
    if not 0 <= first < end <= size:
        raise OrbayesError(f"{name} has no {word} [{first}, {end}]. Choose a range within [0, {size}].")
    if end - first > MAX_SIDE:
        raise OrbayesError(f"CCSDS 123 holds {MAX_SIDE:,} {word} at most. Fetch {name} in parts.")
    return range(first, end)


def _header(capture: Capture) -> bytes:
    """The capture's own, or one that says what is known of an array."""
    if len(capture.files) > 1:
        return envi.header_bytes(capture.files[1])
    light = {"sun elevation": capture.sun_elevation, "exposure time": capture.exposure_time}
    lines = [f"{key} = {value}" for key, value in light.items() if value is not None]
    for key, name in _BAND_KEYS.items():
        values = [getattr(band, name) for band in capture.bands or ()]
        if values and None not in values:
            lines.append(f"{key} = {{{', '.join(map(str, values))}}}")
    lines += ["wavelength units = Nanometers"] if capture.wavelengths else []
    return "".join(f"{line}\n" for line in lines).encode() + capture.georeferencing


def _write_samples(
    part: _Part, code: SampleCode, error: float, nodata: float | None, file: IO[bytes], exact: IO[bytes]
) -> None:
    height, width, bands = part.shape
    limit = 0 if code.dtype.kind == "f" else int(error)
    settings = stream_settings((height, width, bands * code.words), code.dtype.kind != "u", code.bits, limit)
    room = part.most_bytes - len(part.header) - _SPARE_BYTES // 2
    packer = zlib.compressobj(wbits=31)  # gzip, which can be read back as a file
    with encoding(settings, file) as encode:
        for row in part.read():
            decoded = encode(code.to_integers(row, nodata))
            if error or code.step:
                flags = spoiled(row, code.from_integers(decoded), error, nodata)
                listed = b"\1" + np.packbits(flags).tobytes() + row[flags].tobytes() if flags.any() else b"\0"
                exact.write(packer.compress(listed))
            if file.tell() + exact.tell() > room:
                raise OrbayesError(
                    f"{Path(part.capture.name).name} grows when it is compressed with an error of {error:g}. "
                    "Choose another error, or a smaller part."
                )
    exact.write(packer.flush() if error or code.step else b"")


def _description(part: _Part, code: SampleCode, error: float, nodata: float | None) -> dict[str, Any]:
    capture = part.capture
    return {
        "capture": Path(capture.name).name if capture.files else None,
        "capture_shape": capture.shape,
        "origin": (part.rows.start, part.columns.start),
        "bands": None if len(part.bands) == capture.shape[2] else part.bands,
        "type": code.dtype.str[1:],
        "step": code.step,
        "error": error,
        "nodata": None if nodata is None else float(nodata),
        "time": capture.time,
        "target": capture.target,
        "header": part.header.decode("latin-1"),
        "places": capture.places and capture.places._to_bytes().hex(),
        "sun_elevation": capture.sun_elevation,
    }


def _write_ending(file: IO[bytes], stream_bytes: int, description: dict[str, Any]) -> None:
    deflated = zlib.compress(json.dumps(description, separators=(",", ":")).encode(), 9)
    file.write(deflated + _FOOTER.pack(stream_bytes, len(deflated), RAW_VERSION, 0, b"")[:-_UNCHECKED_BYTES])
    file.seek(0)
    checksum = 0
    for block in iter(partial(file.read, 2**18), b""):
        checksum = zlib.crc32(block, checksum)
    file.write(checksum.to_bytes(4, "little") + RAW_MAGIC)


class RawCube:
    """Raw data that came down, from `read_raw`. A bare stream from another encoder has only its samples.

    Attributes
    ----------
    shape, dtype
        (rows, columns, bands), and the type of the stored values.
    capture : str or None
        The name of the capture's data file.
    capture_shape, origin, bands
        The whole capture's shape, the row and column at which this part starts, and its bands from 0.
    error : float
        The largest in a sample; 0 is lossless.
    nodata : float or None
        The stored value of no-data.
    time, target : str or None
        As in `Capture`.
    header : bytes
        The whole capture's ENVI header.
    places, sun_elevation
        As in `Capture`, for the whole capture.
    version : int or None
        Of the file's format. None for a bare stream.
    """

    def __init__(self, source: bytes | mmap.mmap, name: str) -> None:
        # Not a memoryview: Python 3.11 crashes if it collects one in a cycle while the core still holds it.
        content = np.frombuffer(source, np.uint8)
        self._name, self.bytes = name, len(content)
        self.version: int | None = None
        self._exact = content[:0]
        described: dict[str, Any] = {}
        if source[-4:] == RAW_MAGIC and len(content) >= _FOOTER.size:
            content, described = self._split(content)
        self._stream = stream = CodedStream(content, name)
        with decoding(name, "description"):
            type_code = described.get("type", stream.dtype.str[1:])
            dtype = np.dtype(SAMPLE_TYPES[SAMPLE_TYPES.index(type_code)])
            self._code = SampleCode(dtype, 32, float(described.get("step", 0)))
            self.dtype, self.shape = dtype, (*stream.shape[:2], stream.shape[2] // self._code.words)
            self.capture_shape: tuple[int, ...] = tuple(map(int, described.get("capture_shape", self.shape)))
            self.origin: tuple[int, ...] = tuple(map(int, described.get("origin", (0, 0))))
            self.bands: tuple[int, ...] = tuple(map(int, described.get("bands") or range(self.shape[2])))
            self.error = float(described.get("error", stream.error))
            self.nodata = None if described.get("nodata") is None else float(described["nodata"])
            self.capture, self.time, self.target = (
                None if described.get(key) is None else str(described[key])
                for key in ("capture", "time", "target")
            )
            self.header: bytes = described.get("header", "").encode("latin-1")
            (height, width, count), (_, _) = self.capture_shape, self.origin
            grid = bytes.fromhex(described.get("places") or "")
            self.places: Places | None = decode_places(grid, (height, width), name) if grid else None
            self.sun_elevation = float(described.get("sun_elevation") or 0) or None
            if len(self.bands) * self._code.words != stream.shape[2] or not (
                0 <= min(self.bands) <= max(self.bands) < count <= MAX_SIDE
            ):
                raise ValueError

    def rows(self) -> Iterator[Row]:
        """Decode a row of (columns, bands) at a time."""
        with gzip.open(BytesIO(self._exact.data)) as exact:
            for integers in self._stream.rows():
                row = self._code.from_integers(integers)
                with decoding(self._name, "list of exact samples"):
                    if exact.read(1) == b"\1":
                        packed = np.frombuffer(exact.read(-(-row.size // 8)), np.uint8)
                        flags = np.unpackbits(packed)[: row.size].reshape(row.shape).astype(bool)
                        row[flags] = np.frombuffer(exact.read(flags.sum() * row.itemsize), row.dtype)
                yield row.T

    @cached_property
    def cube(self) -> NDArray[Any]:
        """All stored values, as (rows, columns, bands)."""
        cube = np.empty(self.shape, self.dtype)
        for index, row in enumerate(self.rows()):
            cube[index] = row
        return cube

    def _split(self, content: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Any]:
        stream_bytes, described_bytes, self.version, checksum, _ = _FOOTER.unpack(
            content[-_FOOTER.size :].data
        )
        if zlib.crc32(content[:-_UNCHECKED_BYTES].data) != checksum:
            raise FileFormatError(
                f"The {KIND} {self._name} is damaged: its checksum does not match. Fetch it again."
            )
        if self.version > RAW_VERSION:
            raise NewerFormatError(self._name, "raw data", self.version, RAW_VERSION)
        end = len(content) - _FOOTER.size
        self._exact = content[stream_bytes : end - described_bytes]
        with decoding(self._name, "description"):
            deflated = content[end - described_bytes : end].data
            text = zlib.decompressobj().decompress(deflated, _LARGEST_DESCRIPTION)
            return content[:stream_bytes], json.loads(text)


def read_raw(source: bytes | str | os.PathLike[str]) -> RawCube:
    """Check and open what `write_raw` wrote, or a bare CCSDS 123.0-B-2 stream.

    Parameters
    ----------
    source
        Its path or its content.

    Raises
    ------
    OrbayesError
        If it is damaged, or uses an option of the standard that the decoder lacks.
    """
    if isinstance(source, bytes | bytearray):
        return RawCube(bytes(source), "in memory")
    try:
        with Path(source).open("rb") as file:
            is_empty = not os.fstat(file.fileno()).st_size
            content = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise OrbayesError(f"Cannot read the {KIND} {source}: {error.strerror}. Check the path.") from error
    return RawCube(content, str(source))
