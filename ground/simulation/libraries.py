"""Spectral libraries: ENVI's, and CSV tables with a spectrum in each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbayes.ground.scenes.wavelengths import bands_at
from orbayes.ground.simulation.spectrum import Floats, centres_of, is_sunlit, on_grid, responses
from orbayes.shared.csv_files import TABLE_SUFFIXES, CsvTable, find_table, heading
from orbayes.shared.errors import BandMismatchError, FileFormatError
from orbayes.shared.formats.description import Band, describe_bands
from orbayes.shared.formats.envi import check_size, data_of, header_bytes, header_entries, header_of

_CLASS_COLUMNS = ("class", "label", "name")
_WAVELENGTH = re.compile(r"(\d+([.,]\d+)?(e[+_]\d+)?)_?(nm|um|μm)?")  # a heading has _ for a minus sign
_REACH = 25  # nanometres beyond its ends, over which a spectrum is taken to be level
_ENVI_TYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "12": "u2"}


@dataclass(frozen=True)
class Library:
    """(spectra, bands) reflectance from 0 to 1, each one's class, and the `scale` of the file's values."""

    bands: tuple[Band, ...]
    spectra: Floats
    classes: tuple[str, ...]
    scale: float

    def covers(self, band: Band) -> bool:
        """Gaps where the air is opaque count as covered, since next to nothing of the ground shows there."""
        centres = centres_of(self.bands)
        return bool(centres.min() - _REACH <= (band.wavelength or 0) <= centres.max() + _REACH)

    def in_bands(self, bands: Sequence[Band], path: Path) -> Floats:
        if not all(map(self.covers, bands)):
            raise BandMismatchError(
                f"{path} has {describe_bands(self.bands)}, but training has {describe_bands(bands)}. "
                "Choose bands within the library's range with --bands."
            )
        is_own = np.array_equal(centres_of(bands), centres_of(self.bands))
        return self.spectra if is_own else on_grid(self.spectra, centres_of(self.bands)) @ responses(bands)


def read_library(path: Path, field: str | None = None, scale: float | None = None) -> Library | None:
    """None for any other file. `field` names the column of classes, in a CSV beside an ENVI library too."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        table = find_table(path, lambda names: sum(bool(_WAVELENGTH.fullmatch(name)) for name in names) > 1)
        if table is None or not table.lines or not table.find([heading(field or ""), *_CLASS_COLUMNS]):
            return None
        found = [match for match in map(_WAVELENGTH.fullmatch, table.columns) if match]
        centres = [float(match[1].replace(",", ".").replace("_", "-")) for match in found]
        bands, classes = bands_at(centres, [], "", len(found)), _classes(table, field)
        spectra = np.transpose([table.numbers(match[0], blank=-1) for match in found])
        if (is_empty := (spectra == -1).all(axis=1)).any():
            raise table.error(int(is_empty.argmax()), found[0][0], "and the row has no spectrum", "Remove it")
    else:
        header = path if path.suffix.lower() == ".hdr" else header_of(path)
        entries = header_entries(header_bytes(header)) if header else {}
        if not header or "spectral library" not in entries.get("file type", "").lower():
            return None
        bands, spectra, classes = _read_envi(header, entries, field)
    # A library often has gaps where the air is opaque, filled with 0 or a marker far below it.
    sound = np.isfinite(spectra).all(axis=0) & (spectra > -0.5).all(axis=0) & (spectra > 0).any(axis=0)
    bands = [band for band, is_sound in zip(bands, sound, strict=True) if is_sound]
    if len(bands) < 2 or not is_sunlit(bands):
        raise FileFormatError(
            f"{path} needs reflectance at two or more stated wavelengths of 350 to 2,500 nm."
        )
    brightest = np.median(spectra[:, sound].max(axis=1))
    scale = scale or (1 if brightest < 1.5 else 0.01 if brightest < 150 else 1e-4)
    return Library(tuple(bands), spectra[:, sound] * scale, tuple(classes), scale)


def _classes(table: CsvTable, field: str | None) -> list[str]:
    if not (column := table.find([heading(field)] if field else _CLASS_COLUMNS)):
        raise FileFormatError(f"{table.path} has no column {field!r}. Name its classes with --field.")
    if "" in (names := table.columns[column]):
        raise table.error(names.index(""), column, "which names no class", "Fill it in or remove the row")
    return names


def _read_envi(
    header: Path, entries: dict[str, str], field: str | None
) -> tuple[list[Band], Floats, list[str]]:
    def listed(key: str) -> list[str]:
        return [each.strip() for each in entries.get(key, "").strip("{} \n").split(",") if each.strip()]

    try:
        shape, start = (int(entries["lines"]), int(entries["samples"])), int(entries.get("header offset", 0))
        dtype = np.dtype(
            (">" if entries.get("byte order") == "1" else "<") + _ENVI_TYPES[entries["data type"]]
        )
        centres, widths, good = ([*map(float, listed(key))] for key in ("wavelength", "fwhm", "bbl"))
        kept = np.broadcast_to(good or 1, shape[1])
    except (KeyError, ValueError) as error:
        raise FileFormatError(f"{header} lacks an entry or has a wrong one ({error}). Correct it.") from error
    check_size(data := data_of(header), start + shape[0] * shape[1] * dtype.itemsize, header.name)
    spectra = np.fromfile(data, dtype, shape[0] * shape[1], offset=start).reshape(shape) * kept
    classes = [re.sub(r"(?<=\D)[\s_-]*\d+$", "", name) for name in listed("spectra names")]
    if field and (table := find_table(data.with_suffix(".csv"), lambda names: heading(field) in names)):
        classes = _classes(table, field)
    elif field or len(classes) != shape[0]:
        classes = []
    if len(classes) != shape[0]:
        raise FileFormatError(
            f"{header} has {shape[0]:,} spectra, but not a class for each. Give them spectra names, or a "
            f"row each in {data.with_suffix('.csv').name} with a column that --field names."
        )
    return bands_at(centres, widths, entries.get("wavelength units", ""), shape[1]), spectra, classes
