"""A scene as another camera would have recorded it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Window, relative, strips, window_shape
from orbayes.ground.scenes.scene import Scene
from orbayes.ground.scenes.screening import dead_bands
from orbayes.ground.scenes.wavelengths import (
    bands_at,
    name_bands,
    wavelengths_of,
    widths_of,
)
from orbayes.shared.csv_files import find_table
from orbayes.shared.errors import BandMismatchError, FileFormatError
from orbayes.shared.formats.description import MAX_BANDS, Band, describe_bands

_UNITS = ("", "_nm", "_um")
_CENTRE = [name + unit for name in ("wavelength", "centre", "center") for unit in _UNITS]
_WIDTH = [name + unit for name in ("width", "fwhm", "bandwidth") for unit in _UNITS]
_SIGMAS_PER_WIDTH = 1 / math.sqrt(8 * math.log(2))
_LEAST_COVERAGE = 0.45  # a band centred on the scene's outermost one has just over half
_STRIP_BYTES = 16 * 2**20


def read_sensor(path: Path) -> tuple[Band, ...]:
    """A camera's bands, one a row. A count times `gain` plus `offset` is the physical value."""
    table = find_table(path, lambda names: bool(names & set(_CENTRE)) and bool(names & set(_WIDTH)))
    if table is None or not 0 < len(table.lines) <= MAX_BANDS:
        raise FileFormatError(
            f"{path} is not a sensor table. It needs the header wavelength,width,gain,offset "
            f"and a row for each of 1 to {MAX_BANDS:,} bands."
        )
    centre, width, count = str(table.find(_CENTRE)), str(table.find(_WIDTH)), len(table.lines)
    for needed in ("gain", "offset"):
        if needed not in table.columns:
            raise FileFormatError(
                f"{path} has the columns {', '.join(table.columns)}, but no {needed}. "
                "Add it: gain 1 and offset 0 mean that the camera writes physical values."
            )
    centres, widths, gains, offsets = (table.numbers(name) for name in (centre, width, "gain", "offset"))
    for column, wrong, fault in (
        (centre, centres <= 0, "which is not positive"),
        (centre, (centres < 100) != (centres[0] < 100), "in another unit than the first row"),
        (width, (widths <= 0) | (widths > centres), "which is not between 0 and the wavelength"),
        (width, widths < centres * 1e-4, "far too narrow for its wavelength"),
        ("gain", gains == 0, "which leaves no signal"),
    ):
        if wrong.any():
            cure = "Give wavelengths and widths all in nm or all in micrometres, and gains other than 0"
            raise table.error(int(wrong.argmax()), column, fault, cure)
    bands = bands_at(centres.tolist(), widths.tolist(), "um" if centres[0] < 100 else "nm", count)
    return tuple(
        replace(band, gain=float(gain), offset=float(offset))
        for band, gain, offset in zip(bands, gains, offsets, strict=True)
    )


def response_shares(source: Sequence[Band], camera: Sequence[Band]) -> NDArray[np.float64]:
    """(camera, source): the share of each Gaussian response that falls to each source band.

    A source band stands for the wavelengths nearer to it than to any other, as far as its own width from
    its centre. So a row sums to 1 where the source covers a camera band, and to less at its ends and gaps.
    """
    centres = np.array([band.wavelength for band in source], dtype=float)
    order = np.argsort(centres, kind="stable")
    centres, reach = centres[order], widths_of(source)[order]
    middles = (centres[1:] + centres[:-1]) / 2
    lower = np.maximum(centres - reach, np.r_[-np.inf, middles])
    upper = np.minimum(centres + reach, np.r_[middles, np.inf])
    means = np.array([band.wavelength for band in camera], dtype=float)[:, None]
    sigmas = widths_of(camera)[:, None] * _SIGMAS_PER_WIDTH
    shares = ndtr((upper - means) / sigmas) - ndtr((lower - means) / sigmas)
    return np.where(shares > 1e-6, shares, 0)[:, np.argsort(order)]


class CameraReader(Reader):
    """Physical values resampled to a camera's bands, then turned into its raw counts, unrounded."""

    def __init__(self, scene: Scene, table: Path) -> None:
        camera = read_sensor(table)
        if wavelengths_of(scene.bands) is None:
            raise BandMismatchError(
                f"{scene.name} states no wavelengths, so it cannot be resampled to {table}. Add them to its "
                "header, or save it as .npz with an array 'wavelengths'."
            )
        dead = {index for found in dead_bands(scene.bands, [scene.sample()]).values() for index in found}
        alive = np.array([index for index in range(len(scene.bands)) if index not in dead], dtype=int)
        shares = response_shares([scene.bands[i] for i in alive], camera) if alive.size else np.zeros((1, 0))
        covered = shares.sum(axis=1) >= _LEAST_COVERAGE
        if not covered.any():
            raise BandMismatchError(
                f"{table} has {describe_bands(camera)}, but {scene.name} has {describe_bands(scene.bands)}, "
                "with data in none of those. Use scenes that cover the camera's range."
            )
        shares[~covered] = 0
        shares[covered] /= shares[covered].sum(axis=1, keepdims=True)
        needed = shares.any(axis=0)
        self._scene, self._needed, shares = scene, alive[needed].tolist(), shares[:, needed]
        source = [scene.bands[index] for index in self._needed]
        gains = np.array([band.gain for band in camera])
        self._weights = shares * [band.gain for band in source] / gains[:, None]
        self._bias = (shares @ [band.offset for band in source] - [band.offset for band in camera]) / gains

        self.name, self.grid, self.block = scene.name, scene.grid, scene.block
        self.files = [*scene.files, table]
        self.bands = [replace(band, used=bool(used)) for band, used in zip(camera, covered, strict=True)]
        self.dtype, self.nodata = np.dtype(np.float32), [math.nan] * len(camera)
        self.warnings, self.sun_elevation = list(scene.warnings), scene.sun_elevation
        if not covered.all():
            missed = name_bands(np.flatnonzero(~covered))
            self.warnings.append(f"The scenes do not cover the wavelengths of {missed} of {table}.")

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        rows, columns = window_shape(window)
        counts = np.empty((rows, columns, len(bands)), np.float32)
        for strip in strips(window, _STRIP_BYTES // (columns * len(self._needed) * 8)):
            values = self._scene.values(strip, self._needed)
            counts[relative(strip, window)] = values @ self._weights[list(bands)].T + self._bias[list(bands)]
        return counts

    def close(self) -> None:
        self._scene.close()
