"""Wavelengths in the units that headers state them in."""

import re
from collections.abc import Sequence

import numpy as np

_NANOMETRES = {  # a pattern for each unit of length that ENVI names
    "angstrom": 0.1,
    "nm|nano": 1.0,
    "um|μm|micro": 1e3,
    "mm|milli": 1e6,
    "cm$|centi": 1e7,
    "m$|meter|metre": 1e9,
}
_NOT_LENGTHS = ("index", "wavenumber", "ghz", "mhz")


def nanometres_per_unit(wavelengths: Sequence[float], unit: str = "") -> float | None:
    """The factor that turns these into nanometres, or None if they are no wavelengths.

    Without a unit the size tells: no imager works below 100 nm or above 100 micrometres.
    """
    unit = unit.strip().casefold()
    values = np.asarray(wavelengths, dtype=float)
    if unit in _NOT_LENGTHS or not values.size or not (np.isfinite(values) & (values > 0)).all():
        return None
    if factor := unit_length(unit):
        return factor
    if np.array_equal(values, np.arange(1, len(values) + 1)):
        return None
    return 1e3 if values.max() < 100 else 1.0


def unit_length(unit: str) -> float:
    """In nanometres, or 0 if the unit is unknown."""
    return next((factor for pattern, factor in _NANOMETRES.items() if re.match(pattern, unit)), 0.0)
