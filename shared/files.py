"""Outputs that appear whole or not at all, and never in the place of an input or a secret key."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from orbayes.shared.errors import OrbayesError, OutputExistsError

MAX_KEY_BYTES = 4096
_SECRET_KEY_MARK = "orbayes-secret-key"

_command_inputs: ContextVar[set[Path]] = ContextVar("command_inputs")


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Run a command, no output of which may replace a file given to `note_input` within the block."""
    token = _command_inputs.set(set())
    try:
        yield
    finally:
        _command_inputs.reset(token)


def note_input(*paths: Path) -> None:
    """Count files among the inputs of the command that is running, if one is."""
    _command_inputs.get(set()).update(paths)


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse outputs whose replacement would destroy an input, under whatever name or link it is given.

    Parameters
    ----------
    outputs
        Files, or folders that are replaced with all that they hold.
    inputs
        What is read, besides the running command's own inputs.
    """
    replaced = {identity: path for path in outputs if (identity := _identity(path))}
    if not replaced:
        return
    for source in (*inputs, *_command_inputs.get(())):
        real = Path(os.path.realpath(source))
        for place in (real, *real.parents):
            if output := replaced.get(_identity(place) or ()):
                what = "is an input" if output == source else f"is the same file as the input {source}"
                raise OrbayesError(
                    f"{output} {what if place == real else f'holds the input {source}'}, "
                    "which not even --overwrite replaces. Choose another name for the output."
                )


def check_writable(
    path: Path, *, overwrite: bool, inputs: Iterable[Path] = (), is_secret_key: bool = False
) -> None:
    """Refuse, before any work is done, an output that could not or must not be written.

    Parameters
    ----------
    overwrite
        Whether an existing file may be replaced. One of `inputs`, or of the running command's, never is.
    is_secret_key
        Whether the output is a secret key. Nothing else may replace one.
    """
    if path.is_dir():
        raise OrbayesError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise OrbayesError(f"{path} is a device or a pipe, which cannot be replaced. Name a plain file.")
    check_not_inputs([path], inputs)
    if not is_secret_key and _holds_secret_key(path):
        raise OrbayesError(
            f"{path} is a secret key, which nothing but a new key replaces. "
            "Choose another name for the output."
        )
    if path.exists() and not overwrite:
        raise OutputExistsError(
            f"{path} already exists. Choose another name, or pass --overwrite to replace it."
        )
    check_folder(path.parent)


def check_folder(path: Path) -> None:
    """Refuse a folder to write into if a file stands in its way."""
    for place in (path, *path.parents):
        if place.exists() and not place.is_dir():
            raise OrbayesError(f"{place} is a file, where a folder is needed. Choose another name.")


@contextmanager
def whole_file(path: Path, *, overwrite: bool, is_secret_key: bool = False) -> Iterator[Path]:
    """Yield a draft path with the same suffix, which takes the place of `path` if the block succeeds."""
    check_writable(path, overwrite=overwrite, is_secret_key=is_secret_key)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem[:100]}.{secrets.token_hex(4)}.draft{path.suffix}")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, *, overwrite: bool) -> None:
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_bytes(content)


def read_at_most(path: Path, limit: int, kind: str) -> bytes:
    """The content of a file, refused without reading it if it is larger than any `kind` can be."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > limit else file.read((size or limit) + 1)
    except OSError as error:
        raise OrbayesError(f"Cannot read the {kind} {path}: {error.strerror}. Check the path.") from error
    if max(size, len(content)) > limit:
        raise OrbayesError(f"{path} is larger than any {kind} ({limit:,} bytes at most). Check the path.")
    return content


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _identity(path: Path) -> tuple[int, ...]:
    """The device and inode, or nothing if there is no such file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return ()


def _holds_secret_key(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(MAX_KEY_BYTES).decode("utf-8-sig", errors="replace")
    except OSError:  # only its owner can read a key, but others may be able to replace it
        return path.suffix == ".key" and path.exists()
    return start.lstrip().lower().startswith(_SECRET_KEY_MARK)
