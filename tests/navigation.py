"""Slewing captures of HYPSO-1's geometry, and where pyorbital sees their pixels."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
from pyorbital.geoloc import ScanGeometry, compute_pixels, get_lonlatalt
from pyorbital.orbital import Orbital
from pyproj import Geod
from skyfield.api import load

from orbayes.ground.orbits import predict_track

FIELD_OF_VIEW = 8.0
FRAME_RATE = 22
# Exactly polar, so that a camera that looks straight down passes over the pole.
TLE = (
    "1 99999U 25001A   25001.00000000  .00000000  00000-0  20000-3 0    10\n"
    "2 99999  90.0000 282.0000 0001000   0.0000   0.0000 15.22000000    10"
)
EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
ELLIPSOID = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Flight:
    seconds: float  # from the TLE's epoch to row 0
    roll: float = 0
    pitch: tuple = (0, 0)
    yaw: float = 0
    shape: tuple = (956, 684)
    frame_rate: float = FRAME_RATE

    @property
    def start(self):
        return EPOCH + timedelta(seconds=self.seconds)

    @property
    def header(self):
        return f"field of view = {FIELD_OF_VIEW}\nacquisition time = {self.start.isoformat()}\n"

    @property
    def navigation(self):
        angles = [self.roll], self.pitch, [self.yaw]
        return predict_track(TLE, self.start.timestamp(), self.shape[0], self.frame_rate, angles).as_text()

    def seen(self, rows, columns):
        """Longitudes and latitudes of every pair of these rows and columns."""
        rows, columns = np.meshgrid(rows, columns, indexing="ij")
        across = np.arctan(((2 * columns + 1) / self.shape[1] - 1) * np.tan(np.radians(FIELD_OF_VIEW / 2)))
        steps = np.linspace(0, self.shape[0] - 1, len(self.pitch))
        pitch = np.polynomial.Polynomial.fit(steps, self.pitch, len(self.pitch) - 1)(rows)
        # pyorbital turns clockwise. Its "legacy" order is ours.
        angles = [(across - np.radians(self.roll)).ravel(), -np.radians(pitch).ravel()]
        scan = ScanGeometry(angles, rows.ravel() / self.frame_rate)
        times = scan.times(self.start.replace(tzinfo=None))
        first, second = TLE.splitlines()
        conventions = {"nadir_convention": "geocentric", "rotation_order": "legacy"}
        points = compute_pixels(
            Orbital("", line1=first, line2=second), scan, times, (0, 0, -np.radians(self.yaw)), **conventions
        )
        longitudes, latitudes, _ = get_lonlatalt(points, times)
        # It takes UTC for UT1, by which the Earth turns.
        late = load.timescale(builtin=True).from_datetime(self.start).dut1
        return (longitudes - late * 360 / 86164).reshape(rows.shape), latitudes.reshape(rows.shape)

    @cached_property
    def centres(self):
        return self.seen(np.arange(self.shape[0]), np.arange(self.shape[1]))

    def misses(self, longitudes, latitudes):
        """How far each pixel is from its true place, in the shorter of its sides."""
        x, y = self.centres
        down = ELLIPSOID.inv(x[1:], y[1:], x[:-1], y[:-1])[2]
        across = ELLIPSOID.inv(x[:, 1:], y[:, 1:], x[:, :-1], y[:, :-1])[2]
        sides = np.minimum(np.r_[down, down[-1:]], np.c_[across, across[:, -1:]])
        return ELLIPSOID.inv(x, y, longitudes, latitudes)[2] / sides

    def hectares(self, rows, columns):
        """Of a box of pixels, by its outline on the ellipsoid."""
        x, y = self.seen(np.arange(rows[0], rows[1] + 1) - 0.5, np.arange(columns[0], columns[1] + 1) - 0.5)
        ring = [np.r_[a[0], a[:, -1], a[-1, ::-1], a[::-1, 0]] for a in (x, y)]
        return abs(ELLIPSOID.polygon_area_perimeter(*ring)[0]) / 1e4


SLEWING = Flight(900, roll=20, pitch=(12, -12), yaw=7)
POLAR = Flight(1398, pitch=(12, -12))
ANTIMERIDIAN = Flight(250, pitch=(12, -12))
