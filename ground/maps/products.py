"""The downlink products among files and folders, each under a name of its own."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orbayes.flight.core.product import MAX_PRODUCT_BYTES, PRODUCT_MAGIC
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import read_at_most

_SUFFIX = ".orbp"


def is_product(path: Path) -> bool:
    """By its name, so that a damaged one counts, or by its start, since a control centre may rename it."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if file.read(len(PRODUCT_MAGIC)) == PRODUCT_MAGIC:
                return True
    return path.suffix.lower() == _SUFFIX and not path.is_dir()


def find_products(paths: Iterable[Path], skip: Path | None = None) -> dict[str, Path]:
    """By name: the files that are given, and the products at any depth of the folders, except in `skip`.

    A name is the file's, less ``.orbp``. Files that share one count once if they are equal, and otherwise
    each gets a part of its hash.
    """
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if not path.exists():
            raise OrbayesError(f"There is no file or folder {path}. Check the path.")
        for file in filter(is_product, _files_in(path, skip)) if path.is_dir() else [path]:
            namesakes[product_name(file)].append(file)
    found: dict[str, Path] = {}
    for name, files in namesakes.items():
        distinct = {fingerprint(file): file for file in files} if files[1:] else {"": files[0]}
        found |= {f"{name}-{mark}" if len(distinct) > 1 else name: file for mark, file in distinct.items()}
    return dict(sorted(found.items()))


def product_name(path: Path) -> str:
    name = path.stem if path.suffix.lower() == _SUFFIX else path.name
    return os.fsencode(name).decode(errors="replace").strip()


def fingerprint(path: Path) -> str:
    return hashlib.sha256(read_at_most(path, MAX_PRODUCT_BYTES, "downlink product")).hexdigest()[:8]


def _files_in(folder: Path, skip: Path | None) -> Iterator[Path]:
    """Hidden files are left out: they are still arriving."""
    for path in sorted(folder.glob("[!.]*")):
        if not path.is_dir():
            yield path
        elif not path.is_symlink() and not (skip and path.resolve() == skip.resolve()):
            yield from _files_in(path, skip)
