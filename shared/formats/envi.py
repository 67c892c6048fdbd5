"""ENVI headers: which raw data a header describes, and which files beside a capture belong to it.

``scene.hdr`` describes the file ``scene``; failing that, ``scene`` with a usual suffix of raw data; failing
that, with any suffix that no other format claims. It never describes a file that has a header of its own,
as ``scene.img`` has in ``scene.img.hdr``.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orbayes.shared.errors import CaptureIncomplete, FileFormatError, OrbayesError
from orbayes.shared.files import read_at_most

INTERLEAVES = ("bil", "bip", "bsq")
RAW_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bil", ".bip", ".bsq")
SIDECAR_SUFFIXES = (".hdr", ".sta", ".xml", ".ovr", ".msk", ".aux", ".enp", ".tfw", ".wld", ".prj")
_OTHER_FORMATS = (
    *SIDECAR_SUFFIXES,
    *(".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".vrt", ".kml", ".kmz", ".pdf", ".qml", ".qmd"),
    *(".npy", ".npz", ".mat", ".h5", ".he5", ".hdf5", ".hdf", ".nc", ".zip", ".orb", ".orbp", ".ccsds123"),
    *(".shp", ".dbf", ".shx", ".cpg", ".qix", ".sbn", ".sbx", ".gpkg", ".geojson"),
    *(".json", ".txt", ".csv", ".log", ".ini", ".toml", ".yaml", ".yml", ".md5", ".sha256"),
    *(".nav", ".tmp", ".part", ".bak"),
)
_MAX_HEADER_BYTES = 2**20
_ENTRY = re.compile(r"^([^=;\n]*)=([^{\n]*(?:\{[^}]*)?.*)", re.MULTILINE)


@dataclass(frozen=True)
class CaptureFiles:
    """The files of one capture.

    Attributes
    ----------
    path
        What `Capture.open` takes: a ``.npy`` file or an ENVI header.
    data
        The file of pixels. There are several only if the header could describe any of them.
    companions
        The other files that start with the capture's name and a dot, such as ``scene.json``.
    """

    path: Path
    data: tuple[Path, ...]
    companions: tuple[Path, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """Each file once, the data first."""
        return tuple(dict.fromkeys((*self.data, self.path, *self.companions)))


def captures_among(files: Iterable[Path]) -> list[CaptureFiles]:
    """Group files into captures by their names alone, in order of name.

    A header without data, data without a header, and their companions are in none.
    """
    files = sorted(files)
    data = _described(files) | {file: [file] for file in files if file.suffix.lower() == ".npy"}
    owners: dict[Path, Path] = {}
    for path, cubes in data.items():
        owners |= dict.fromkeys(cubes, path)
        owners.setdefault(cubes[0].with_suffix(""), path)
    owners |= {path.with_suffix(""): path for path in data if path.suffix.lower() == ".hdr"}
    taken = {*data, *(cube for cubes in data.values() for cube in cubes)}
    companions: dict[Path, list[Path]] = {path: [] for path in data}
    for file in files:
        stem = file
        while stem.suffix and stem not in owners:
            stem = stem.with_suffix("")
        if stem in owners and file not in taken:
            companions[owners[stem]].append(file)
    return [CaptureFiles(path, tuple(data[path]), tuple(companions[path])) for path in sorted(data)]


def may_be_raw(path: Path) -> bool:
    """Whether no other format claims the file's suffix."""
    return path.suffix.lower() not in _OTHER_FORMATS


def data_of(header: Path) -> Path:
    """The raw data that a header describes. Raises `OrbayesError` if there is none or there are several."""
    found = _described(_namesakes(header)).get(header, [])
    if len(found) != 1:
        beside = f"several data files ({', '.join(path.name for path in found)})" if found else "no data file"
        raise OrbayesError(f"{header} is an ENVI header with {beside} beside it. Name the data file.")
    return found[0]


def header_of(data: Path) -> Path | None:
    """The header that describes a file as raw data, if there is one."""
    return next((header for header, found in _described(_namesakes(data)).items() if data in found), None)


def header_bytes(header: Path) -> bytes:
    return read_at_most(header, _MAX_HEADER_BYTES, "ENVI header")


def header_entries(text: bytes) -> dict[str, str]:
    """A header's values under keys such as ``data ignore value``, as `orb_envi_value` finds them.

    The text is read as Latin-1, so that encoding a value as Latin-1 gives back its bytes.
    """
    lines = re.sub(rb"\r\n?", b"\n", text).decode("latin-1")
    return {
        " ".join(re.sub("\xc2?\xa0|_", " ", key).lower().split()): _trimmed(value)
        for key, value in _ENTRY.findall(lines)
    }


def interleave_in_name(data: Path) -> str | None:
    """What stands in for a header's missing `interleave`."""
    return next((word for word in INTERLEAVES if data.suffix.lower() == f".{word}"), None)


def check_size(data: Path, expected: int, header: str) -> None:
    """Refuse data of any other size than `header` describes: with a wrong width, every row would shift."""
    size = data.stat().st_size
    found = f"it has {size:,} bytes, but {header} describes {expected:,}"
    if size < expected:
        raise CaptureIncomplete(f"{data} is cut short: {found}. Correct the header or get the whole file.")
    if size > expected + 1:  # GDAL pads its smallest files, and editors add a newline
        raise FileFormatError(
            f"{data} is too long: {found}. Correct the header's sizes, data type or offset."
        )


def _trimmed(value: str) -> str:
    return re.sub("^(?:[ \t]|\xc2?\xa0)+", "", value).replace("\xc2\xa0", " ").rstrip(" \t")


def _namesakes(path: Path) -> list[Path]:
    if not path.parent.is_dir():
        return []
    start = path.name.partition(".")[0]
    with os.scandir(path.parent) as entries:
        names = [entry.name for entry in entries if entry.name.startswith(start) and entry.is_file()]
    return [path.with_name(name) for name in sorted(names)]


def _described(files: list[Path]) -> dict[Path, list[Path]]:
    """Each header that has data among `files`, with the files that fit it best."""
    headers = {file.with_suffix(""): file for file in files if file.suffix.lower() == ".hdr"}
    ranked: dict[Path, dict[int, list[Path]]] = {}
    for file in filter(may_be_raw, files):
        rank = 0 if file in headers else 1 if file.suffix.lower() in RAW_SUFFIXES else 2
        if header := headers.get(file) or headers.get(file.with_suffix("")):
            ranked.setdefault(header, {}).setdefault(rank, []).append(file)
    return {header: by_rank[min(by_rank)] for header, by_rank in ranked.items()}
