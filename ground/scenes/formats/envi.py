"""ENVI headers, as GDAL must be given them."""

import re
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio

from orbayes.shared.errors import FileFormatError
from orbayes.shared.formats import envi

_COUNTS = ("samples", "lines", "bands", "header offset", "data type", "byte order")
_TIDY_COPIES = weakref.WeakKeyDictionary[Any, tuple[TemporaryDirectory[str], Path]]()


def open_raw(data: Path) -> Any | None:
    """The dataset of raw data with an ENVI header, or None for any other file.

    GDAL pairs files by a rule of its own, and takes what it cannot read in a header for a default. So it
    is given links to the files and a tidy copy of the header.
    """
    header = envi.header_of(data)
    stated = envi.header_entries(envi.header_bytes(header)) if header else {}
    if header is None or "samples" not in stated or not _is_raw(stated):
        return None
    entries = stated | _layout(stated, header, data)
    beside = [file for file in data.parent.iterdir() if file.name.startswith(f"{data.stem}.")]
    folder = TemporaryDirectory(prefix="orbayes-")
    for file in {data, *(file for file in beside if file.suffix.lower() != ".hdr")}:
        Path(folder.name, file.name).symlink_to(file.absolute())
    lines = ["ENVI", *(f"{key} = {value}" for key, value in entries.items()), ""]
    Path(folder.name, header.name).write_bytes("\n".join(lines).encode("latin-1"))
    dataset = rasterio.open(Path(folder.name, data.name))
    _TIDY_COPIES[dataset] = folder, data.parent
    padded = re.search("[1-9]", entries.get("major frame offsets", "") + entries.get("file compression", ""))
    if dataset.driver == "ENVI" and not padded:
        size = dataset.height * dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        envi.check_size(data, int(entries.get("header offset", 0)) + size, header.name)
    return dataset


def files_of(dataset: Any) -> list[Path]:
    """The user's files, also where GDAL reads links to them."""
    files = [Path(file) for file in dataset.files]
    return [_TIDY_COPIES[dataset][1] / file.name for file in files] if dataset in _TIDY_COPIES else files


def described_by(header: Path) -> Path:
    """The file that a header describes: raw data, or the TIFF whose wavelengths ENVI keeps in it."""
    if "tiff" in envi.header_entries(envi.header_bytes(header)).get("file type", "").lower():
        for suffix in ("", ".tif", ".tiff", ".TIF", ".TIFF"):
            if header.with_suffix(suffix).is_file():
                return header.with_suffix(suffix)
    return envi.data_of(header)


def envi_header(dataset: Any) -> dict[str, str]:
    """A raw file's header, or the one in which ENVI keeps the wavelengths of a TIFF."""
    entries = dataset.tags(ns="ENVI")
    beside = [Path(f"{dataset.name}.hdr"), Path(dataset.name).with_suffix(".hdr")]
    for path in filter(Path.is_file, beside if dataset.driver == "GTiff" else ()):
        stated = envi.header_entries(envi.header_bytes(path))
        if "tiff" in stated.get("file type", "").lower():
            entries = {key: text.encode("latin-1").decode(errors="replace") for key, text in stated.items()}
    return {key.strip().lower().replace(" ", "_"): value for key, value in entries.items()}


def envi_list(text: str) -> list[str]:
    """The items of a header value such as ``{a, b}``."""
    return [item.strip() for item in text.strip().strip("{}").split(",")] if text.strip("{} ") else []


def _is_raw(entries: dict[str, str]) -> bool:
    kind = entries.get("file type", "").lower()
    return kind in ("", "envi", "envi standard", "envi classification", "other")


def _layout(entries: dict[str, str], header: Path, data: Path) -> dict[str, str]:
    """The entries that say where each value lies, as GDAL spells them."""
    layout = {}
    for key in filter(entries.__contains__, _COUNTS):
        try:
            number = float(entries[key])
        except ValueError:
            number = -1.0
        if number < 0 or not number.is_integer():
            raise FileFormatError(
                f"{header} has `{key} = {entries[key][:40]}`. Correct it to a whole number."
            )
        layout[key] = str(int(number))
    default = envi.interleave_in_name(data) or ("bsq" if layout.get("bands") == "1" else "")
    layout["interleave"] = entries.get("interleave", default).strip("{}\"' \t\n").lower()
    if layout["interleave"] not in envi.INTERLEAVES:
        found = (
            f"has `interleave = {entries['interleave'][:40]}`"
            if "interleave" in entries
            else "lacks `interleave`"
        )
        raise FileFormatError(f"{header} {found}. Set it to bil, bip or bsq, as the data was written.")
    return layout
