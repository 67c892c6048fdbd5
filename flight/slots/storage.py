"""Where a satellite image lives. It is injected, so that a test can cut the power at any write."""

import fcntl
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from orbayes.shared.errors import OrbayesError

# From Linux's mtd.h, major.h and mtd-abi.h.
_MTD_FOLDER = Path("/sys/class/mtd")
_MTD_CHAR_MAJOR, _MTD_BLOCK_MAJOR = 90, 31
_MTD_NO_ERASE = 0x1000
_MEMERASE = 0x40084D02


class Storage(Protocol):
    """`erase_bytes` is the size of an erase block, or 1 where none is known."""

    name: str
    size: int
    erase_bytes: int

    def read(self, offset: int, count: int) -> bytes: ...

    def write(self, offset: int, data: bytes) -> None:
        """Durable once it returns. If it does not, the erase blocks that it touches may hold anything."""


def is_device(path: Path) -> bool:
    """Whether `path` is a block device or raw flash, which can be written in place but not replaced."""
    return path.is_block_device() or (path.is_char_device() and _find_flash(path) is not None)


class FileStorage:
    """A file, a block device or raw flash."""

    def __init__(self, path: Path) -> None:
        if not (path.is_file() or is_device(path)):
            raise OrbayesError(f"There is no satellite image at {path}. Make one with: orbayes flash")
        self.name = str(path)
        self._path = path
        self.erase_bytes, self._is_raw = _find_flash(path) or (1, False)
        with path.open("rb") as file:
            self.size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:  # a device would refuse the seek
            return b""
        with self._path.open("rb") as file:
            if hasattr(os, "posix_fadvise"):  # a check must see the medium, not the kernel's copy of it
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            file.seek(offset)
            return file.read(count)

    def write(self, offset: int, data: bytes) -> None:
        with self._path.open("r+b") as file:
            if self._is_raw:  # whole erase blocks at a time, which also suits the pages of NAND
                start, end = offset - offset % self.erase_bytes, offset + len(data)
                data = self.read(start, offset - start) + data + self.read(end, -end % self.erase_bytes)
                offset = start
                if self.erase_bytes > 1:
                    fcntl.ioctl(file, _MEMERASE, struct.pack("II", offset, len(data)))
            file.seek(offset)
            file.write(data)
            file.flush()
            if not self._is_raw:  # raw flash has no cache
                os.fsync(file.fileno())


@contextmanager
def locked_storage(path: Path, *, shared: bool = False) -> Iterator[FileStorage]:
    """The image at `path`, kept from other processes that would change it."""
    storage = FileStorage(path)
    with path.open("rb") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise OrbayesError(
                f"{path} is in use by another process. Stop that first, or upload the model through it."
            ) from error
        yield storage


def _find_flash(path: Path) -> tuple[int, bool] | None:
    """The size of an erase block, and whether erasing is left to us, as by /dev/mtdN but not mtdblockN."""
    status = path.stat()
    major, minor = os.major(status.st_rdev), os.minor(status.st_rdev)
    is_raw = stat.S_ISCHR(status.st_mode) and major == _MTD_CHAR_MAJOR
    if not (is_raw or (stat.S_ISBLK(status.st_mode) and major == _MTD_BLOCK_MAJOR)):
        return None
    facts = _MTD_FOLDER / f"mtd{minor // 2 if is_raw else minor}"  # each odd minor is a read-only twin
    needs_no_erase = is_raw and int((facts / "flags").read_text(), 16) & _MTD_NO_ERASE  # MRAM and the like
    return 1 if needs_no_erase else max(int((facts / "erasesize").read_text()), 1), is_raw
