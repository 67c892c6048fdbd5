"""A camera file: what a camera's bands are, and what its counts stand for."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes.wavelengths import bands_at
from orbayes.shared.csv_files import find_table
from orbayes.shared.errors import FileFormatError
from orbayes.shared.formats.description import MAX_BANDS, Band

_UNITS = ("", "_nm", "_um")
_CENTRE = [name + unit for name in ("wavelength", "centre", "center") for unit in _UNITS]
_WIDTH = [name + unit for name in ("width", "fwhm", "bandwidth") for unit in _UNITS]
_OPTIONAL = ("bad", "noise", "saturation", "wavelength_error", "exposure")


@dataclass(frozen=True)
class Camera:
    """A count times a band's gain plus its offset is the physical value, in W/m²/sr/µm if `is_radiance`.

    `noise` (a deviation) and `saturation` are each band's, in counts. `wavelength_error` is a deviation in
    nanometres, and `exposure` the milliseconds for which the gains hold.
    """

    path: Path
    bands: tuple[Band, ...]
    is_radiance: bool
    noise: NDArray[np.float64]
    saturation: NDArray[np.float64]
    wavelength_error: float
    exposure: float | None


def read_camera(path: Path) -> Camera:
    table = find_table(path, lambda names: bool(names & set(_CENTRE)) and bool(names & set(_WIDTH)))
    if table is None or not 0 < len(table.lines) <= MAX_BANDS:
        raise FileFormatError(
            f"{path} is not a camera file. It needs the header wavelength,width,gain,offset "
            f"and a row for each of 1 to {MAX_BANDS:,} bands."
        )
    centre, width, count = str(table.find(_CENTRE)), str(table.find(_WIDTH)), len(table.lines)
    gain = "radiance_gain" if "radiance_gain" in table.columns else "gain"
    offset = gain.replace("gain", "offset")
    for needed in (gain, offset):
        if needed not in table.columns:
            raise FileFormatError(
                f"{path} has the columns {', '.join(table.columns)}, but no {needed}. "
                "Add it: gain 1 and offset 0 mean that the camera writes physical values."
            )
    centres, widths, gains, offsets = (table.numbers(name) for name in (centre, width, gain, offset))
    given = {n: table.numbers(n, blank=0) if n in table.columns else 0 * gains for n in _OPTIONAL}
    units = "Give wavelengths and widths all in nm or all in micrometres"
    for column, wrong, fault, cure in (
        (centre, centres <= 0, "which is not positive", units),
        (centre, (centres < 100) != (centres[0] < 100), "in another unit than the first row", units),
        (width, (widths <= 0) | (widths > centres), "which is not between 0 and the wavelength", units),
        (width, widths < centres * 1e-4, "far too narrow for its wavelength", units),
        *((name, each < 0, "which is negative", "Leave it empty if unknown") for name, each in given.items()),
    ):
        if wrong.any():
            raise table.error(int(wrong.argmax()), column, fault, cure)
    sound = (gains != 0) & (given["bad"] == 0)
    if not sound.any():
        raise FileFormatError(f"Every band of {path} is bad or has a gain of 0. Give the camera's own gains.")
    bands = bands_at(centres.tolist(), widths.tolist(), "um" if centres[0] < 100 else "nm", count)
    bands = [
        replace(band, gain=float(factor or 1), offset=float(added), used=bool(used))
        for band, factor, added, used in zip(bands, gains, offsets, sound, strict=True)
    ]
    saturation = np.where(given["saturation"] > 0, given["saturation"], np.inf)
    error, exposure = (float(given[name].max()) for name in ("wavelength_error", "exposure"))
    return Camera(path, tuple(bands), gain != "gain", given["noise"], saturation, error, exposure or None)
