"""Where a satellite image lives. It is injected, so that a test can cut the power at any write."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from orbayes.shared.errors import OrbayesError


class Storage(Protocol):
    name: str
    size: int

    def read(self, offset: int, count: int) -> bytes: ...

    def write(self, offset: int, data: bytes) -> None:
        """Durable once it returns. If it does not return, any of its bytes may hold anything."""


class FileStorage:
    """A file or a block device."""

    def __init__(self, path: Path) -> None:
        if not (path.is_file() or path.is_block_device()):
            raise OrbayesError(f"There is no satellite image at {path}. Make one with: orbayes flash")
        self.name = str(path)
        self._path = path
        with path.open("rb") as file:
            self.size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        with self._path.open("rb") as file:
            if hasattr(os, "posix_fadvise"):  # a check must see the medium, not the kernel's copy of it
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            file.seek(offset)
            return file.read(count)

    def write(self, offset: int, data: bytes) -> None:
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
            file.flush()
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
