"""The check of a capture against its model, and its correction. The core does both."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.bands import band_table
from orbayes.flight.core.calls import DEFAULT_MEMORY, check, check_memory, new_arena
from orbayes.flight.core.capture import Capture
from orbayes.flight.core.findings import Findings
from orbayes.shared.errors import BandMismatchError, OrbayesError
from orbayes.shared.formats.description import Band, Description, describe_bands


class Sensor:
    """The captures that a model was trained on: their bands, and what their spectra can look like."""

    def __init__(self, description: Description, reference: bytes = b"", name: str = "the model") -> None:
        self.description, self.reference, self.name = description, reference, name
        self._bands, self._reference = band_table(description.bands), ffi.new("uint8_t[]", reference)
        self._c = ffi.new("orb_sensor *", {"count": len(self._bands), "bands": self._bands})
        self._c.has_nodata, self._c.nodata = description.nodata is not None, description.nodata or 0
        self._c.reference = self._reference, len(reference)

    def match(self, bands: Sequence[Band], name: str) -> "Correction":
        """How bands that are only described, by their declarations and means, give this sensor's."""
        correction, missing = Correction(self), ffi.new("uint32_t *")
        status = lib.orb_match_bands(self._c, band_table(bands), len(bands), correction._c, missing)
        self._check(status, missing[0], bands, name)
        return correction

    def measure(
        self, capture: Capture, *, correct: bool = True, memory: int = DEFAULT_MEMORY, first_column: int = 0
    ) -> "Correction":
        """See `orbayes.flight.measure`."""
        correction = Correction(self, capture.shape[1] if correct and self.reference else 0)
        missing = ffi.new("uint32_t *")
        if capture.shape[2] > lib.ORB_MAX_BANDS:
            self._check(lib.ORB_WRONG_BANDS, 0, (Band(),) * capture.shape[2], capture.name)
        with capture._opened((0, first_column)) as opened:
            needed = lib.orb_measure_arena_bytes(self._c, opened)
            check_memory(memory, needed.least, f"measure a capture for {self.name}")
            size = needed.ample if memory >= needed.ample else needed.least
            status = lib.orb_measure(self._c, opened, correct, correction._c, missing, new_arena(size), size)
        if status == lib.ORB_WRONG_BANDS and capture.shape[0] == len(self._bands):
            raise BandMismatchError(
                f"{capture.name} has {capture.shape[2]} bands, but {self.name} was trained on "
                f"{len(self._bands)}.\n"
                f"Its shape is {capture.shape}. If the bands come first, store it as (rows, columns, bands)."
            )
        self._check(status, missing[0], capture.bands or (Band(),) * capture.shape[2], capture.name)
        return correction

    def _check(self, status: int, missing: int, bands: Sequence[Band], name: str) -> None:
        if status not in (lib.ORB_WRONG_BANDS, lib.ORB_MISSING_BAND):
            return check(status, f"check {name} against {self.name}")
        own = self.description.bands
        both = f"{name} has {describe_bands(bands)}, but {self.name} was trained on {describe_bands(own)}."
        if status == lib.ORB_WRONG_BANDS:
            raise BandMismatchError(f"{both}\nUse a capture with the model's bands, or train on this sensor.")
        wanted = own[missing]
        nearest = min(bands, key=lambda band: abs((band.wavelength or 0) - (wanted.wavelength or 0)))
        raise BandMismatchError(
            f"{both}\nNothing matches band {missing + 1} at {_place(wanted)}: the nearest is at "
            f"{_place(nearest)}.\nTrain on this camera's bands, or resample scenes to them with --sensor."
        )


class Correction:
    """How one capture's stored values become those that a model was trained on. `measure` makes one.

    It serves any capture with the same bands, such as the rows that follow those it was measured on.
    """

    def __init__(self, sensor: Sensor, columns: int = 0) -> None:
        self._sensor = sensor
        self._bands = ffi.new("orb_band_correction[]", len(sensor.description.bands))
        self._stripes = np.empty((len(self._bands), columns), np.int8)  # untouched unless there are stripes
        self._c = ffi.new("orb_correction *", {"bands": self._bands})
        self._c.stripes = ffi.from_buffer("int8_t[]", self._stripes) if columns else ffi.NULL

    @property
    def findings(self) -> Findings:
        """What was found, and what is done about it."""
        return Findings.of(self._c.findings)

    @property
    def capture_bands(self) -> int:
        """How many bands the capture has."""
        return self._c.capture_bands

    @property
    def sources(self) -> tuple[int, ...]:
        """For each of the model's bands, the capture's that gives all or most of it, counted from 0."""
        return tuple(band.sources[0] for band in self._bands)

    @property
    def replaced_bands(self) -> tuple[int, ...]:
        """The model's bands, counted from 0, that are made from their neighbours."""
        return tuple(index for index, band in enumerate(self._bands) if band.fault)

    def matrix(self) -> NDArray[np.float32]:
        """All but the stripes as one affine map, to be applied as ``cube @ matrix[:-1] + matrix[-1]``."""
        matrix = np.zeros((self.capture_bands + 1, len(self._bands)), np.float32)
        for column, band in zip(matrix.T, self._bands, strict=True):
            np.add.at(column, [*band.sources, -1], [*band.weights, band.bias])
            column *= band.gain
            column[-1] += band.offset
        return matrix

    def apply(
        self, cube: ArrayLike, *, nodata: float | None = None, first_column: int = 0
    ) -> NDArray[np.float32]:
        """A (rows, columns, bands) piece of the capture as the network sees it, with NaN for no data."""
        capture = Capture.from_array(cube, nodata)
        self.check_fit(self._sensor, capture.name, capture.shape[2], first_column, capture.shape[1])
        out = np.empty((*capture.shape[:2], len(self._bands)), np.float32)
        with capture._opened((0, first_column)) as opened:
            floats = ffi.from_buffer("float[]", out)
            check(lib.orb_correct(self._sensor._c, self._c, opened, floats), "correct the pixels")
        return out

    def check_fit(self, sensor: Sensor, name: str, bands: int, first_column: int, columns: int) -> None:
        """Refuse pixels or a model that this was not measured for.

        :meta private:
        """
        c, cure = self._c, "Measure this capture for this model."
        if len(sensor.description.bands) != len(self._bands) or sensor.reference != self._sensor.reference:
            raise OrbayesError(f"The correction is for {self._sensor.name}, which is another model. {cure}")
        if bands != c.capture_bands:
            raise BandMismatchError(
                f"{name} has {bands} bands, but its correction is for {c.capture_bands}.\n{cure}"
            )
        if (
            c.findings.destriped
            and not c.first_column <= first_column <= c.first_column + c.columns - columns
        ):
            raise OrbayesError(f"{name} has columns for which its correction knows no stripes. {cure}")


def measured_rows(rows: int, columns: int) -> list[int]:
    """The rows that the first pass reads. A capture of just these measures the same."""
    return list(takewhile(lambda row: row < rows, (lib.orb_measured_row(rows, columns, i) for i in count())))


def _place(band: Band) -> str:
    return f"{band.wavelength:.6g} nm" + (f" ({band.width:.3g} wide)" if band.width else "")
