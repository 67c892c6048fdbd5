"""Bare CCSDS 123.0-B-2 streams, a row of (bands, columns) integers at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import check, check_file, file_storage, new_arena
from orbayes.shared.errors import FileFormatError

MAX_SIDE: int = lib.ORB_RAW_MAX_SIDE
KIND = "CCSDS 123 file"


def stream_settings(shape: tuple[int, int, int], is_signed: bool, bits: int, error: int = 0) -> Any:
    """The default `orb_raw_settings` for (rows, columns, bands)."""
    return ffi.new("orb_raw_settings *", lib.orb_raw_default_settings(*shape, is_signed, bits, error))


@contextmanager
def encoding(settings: Any, file: IO[bytes]) -> Iterator[Callable[[NDArray[np.int32]], NDArray[np.int32]]]:
    """A function that encodes the next row, and returns it as it will be decoded.

    The stream is written from the start of the file, whose position follows the stream's end.
    """
    size, opened = lib.orb_raw_arena_bytes(settings), ffi.new("orb_raw_coder **")
    arena, work = new_arena(size), "compress the capture"

    def encode(row: NDArray[np.int32]) -> NDArray[np.int32]:
        decoded = np.array(row, np.int32, order="C").reshape(settings.bands, settings.width)
        check(lib.orb_raw_encode_row(opened[0], ffi.from_buffer("int32_t[]", decoded)), work)
        file.seek(lib.orb_raw_stream_bytes(opened[0]))
        return decoded

    with file_storage(file, file.name) as storage:
        check(lib.orb_raw_encoder_open(opened, settings, storage, arena, size), work)
        yield encode


class CodedStream:
    """A stream whose header has been checked.

    Attributes
    ----------
    shape
        Rows, columns and bands.
    dtype
        The smallest that holds its samples.
    error
        The largest in a sample.
    """

    def __init__(self, content: Any, name: str) -> None:
        self._content, self._name = ffi.from_buffer("uint8_t[]", content), name
        self._settings = settings = ffi.new("orb_raw_settings *")
        unsupported = ffi.new("char **")
        status = lib.orb_raw_read_header(settings, (self._content, len(self._content)), unsupported)
        if status == lib.ORB_BAD_OPTIONS:
            raise FileFormatError(
                f"{name} is no CCSDS 123 stream, or one that uses {ffi.string(unsupported[0]).decode()}. "
                "Orbayes reads the sample-adaptive coder with default weights and one absolute error limit; "
                "for other options use the mission's own decoder."
            )
        self._check(status)
        self.shape: tuple[int, int, int] = (settings.height, settings.width, settings.bands)
        size = next(size for size in (1, 2, 4) if settings.bits <= 8 * size)
        self.dtype = np.dtype(f"{'i' if settings.is_signed else 'u'}{size}")
        self.error: int = settings.error

    def rows(self) -> Iterator[NDArray[np.int32]]:
        """Decode. Anything but padding after the last row is refused, since it may be the rest of a cube."""
        size, opened = lib.orb_raw_arena_bytes(self._settings), ffi.new("orb_raw_coder **")
        arena = new_arena(size)
        self._check(lib.orb_raw_decoder_open(opened, (self._content, len(self._content)), arena, size))
        for _ in range(self.shape[0]):
            row = np.empty((self.shape[2], self.shape[1]), np.int32)
            self._check(lib.orb_raw_decode_row(opened[0], ffi.from_buffer("int32_t[]", row)))
            yield row
        if spare := max(len(self._content) - lib.orb_raw_stream_bytes(opened[0]), 0):
            raise FileFormatError(
                f"The {KIND} {self._name} is damaged or cut short: {spare:,} bytes follow its last sample, "
                "and they do not describe it. Get a fresh copy."
            )

    def _check(self, status: int) -> None:
        check_file(status, b"", self._name, KIND, 0)
