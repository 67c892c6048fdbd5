"""Bands as files state them and as users name them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band, describe_bands

_NANOMETRES = {  # a pattern for each unit of length that ENVI names
    "angstrom": 0.1,
    "nm|nano": 1.0,
    "um|μm|micro": 1e3,
    "mm|milli": 1e6,
    "cm$|centi": 1e7,
    "m$|meter|metre": 1e9,
}
_NOT_LENGTHS = ("index", "wavenumber", "ghz", "mhz")
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_SELECTION = re.compile(rf"({_NUMBER})(?:(?:nm|um|μm)?[-:]({_NUMBER}))?(nm|um|μm)?")


def unit_length(unit: str) -> float:
    """In nanometres, or 0 if the unit is unknown."""
    return next((factor for pattern, factor in _NANOMETRES.items() if re.match(pattern, unit.casefold())), 0)


def bands_at(wavelengths: Sequence[float], widths: Sequence[float], unit: str, count: int) -> list[Band]:
    """`count` bands, with whatever of their wavelengths and widths is complete."""
    unit, values = unit.strip().casefold(), np.asarray(wavelengths, dtype=float)
    is_complete = 0 < len(values) == count and (np.isfinite(values) & (values > 0)).all()
    only_counts = not unit_length(unit) and np.array_equal(values, np.arange(1, count + 1))
    if not is_complete or only_counts or unit in _NOT_LENGTHS:
        return [Band()] * count
    # Without a unit the size tells: no imager works below 100 nm or above 100 micrometres.
    factor = unit_length(unit) or (1e3 if values.max() < 100 else 1.0)
    widths = widths if len(widths) == count else [0.0] * count
    return [
        Band(round(float(centre) * factor, 6), round(float(width) * factor, 6) if width > 0 else None)
        for centre, width in zip(wavelengths, widths, strict=True)
    ]


def band_name(text: str) -> str | None:
    """None for a name that only counts the bands or repeats a wavelength, as GDAL and ENVI write them."""
    name = text.partition(",")[0].strip()[:80]
    return None if re.fullmatch(r"(?i)|(band|layer|channel)[\W_]*\d.*|[\d.]+( .*)?", name) else name


def wavelengths_of(bands: Sequence[Band]) -> NDArray[np.float64] | None:
    centres = [band.wavelength for band in bands]
    return None if None in centres else np.array(centres, dtype=float)


def widths_of(bands: Sequence[Band]) -> NDArray[np.float64]:
    """Each band's width. Where none is stated, the usual step between bands, up to 40 nm."""
    steps = np.diff(np.unique([band.wavelength or 0.0 for band in bands]))
    usual = min(float(np.median(steps)), 40.0) if steps.size else 40.0
    return np.array([band.width or usual for band in bands])


def name_bands(indices: Iterable[int]) -> str:
    """Indices from 0 as users count and type them: ``bands 1-3,7``."""
    numbers = np.array(sorted(indices)) + 1
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"band{'s' * (len(numbers) != 1)} {listed}"


def select_bands(selection: str, bands: Sequence[Band], scene: str) -> list[int]:
    """The indices that a ``--bands`` value names, in its order."""
    chosen: list[int] = []
    for part in re.sub(r"\s+(?=\D)|(?<=\D)\s+", "", selection.casefold()).strip(",").split(","):
        match = _SELECTION.fullmatch(part)
        if not match or (not match[3] and "." in part):
            raise OrbayesError(
                f"{part!r} in --bands names no band. Write numbers from 1 or wavelengths with their unit, "
                "and ranges of either: 1-50,60 or 450-900nm,1.6um."
            )
        if match[3]:
            low, high = (float(end) * unit_length(match[3]) for end in (match[1], match[2] or match[1]))
            chosen += _by_wavelength(low, high if match[2] else None, bands, scene)
        else:
            chosen += _by_number(int(match[1]), int(match[2] or match[1]), bands, scene)
    return list(dict.fromkeys(chosen))


def _by_number(first: int, last: int, bands: Sequence[Band], scene: str) -> range:
    for number in (first, last):
        if not 1 <= number <= len(bands):
            raise OrbayesError(
                f"--bands asks for band {number}, but {scene} has {describe_bands(bands)}. "
                "Count from 1, or give a wavelength with its unit, such as 550nm."
            )
    return range(first - 1, last) if first <= last else range(first - 1, last - 2, -1)


def _by_wavelength(low: float, high: float | None, bands: Sequence[Band], scene: str) -> list[int]:
    centres = wavelengths_of(bands)
    if centres is None:
        raise OrbayesError(f"{scene} states no wavelengths. Give --bands by number, from 1 to {len(bands)}.")
    if high is None:
        nearest = int(np.abs(centres - low).argmin())
        found = [nearest] if abs(centres[nearest] - low) <= widths_of(bands)[nearest] else []
    else:
        found = np.flatnonzero((centres >= min(low, high)) & (centres <= max(low, high))).tolist()
    if not found:
        asked = f"{low:g} nm" if high is None else f"{low:g} to {high:g} nm"
        raise OrbayesError(f"--bands asks for {asked}, but {scene} has {describe_bands(bands)}, none there.")
    return found
