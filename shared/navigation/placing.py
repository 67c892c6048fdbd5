"""Placing a capture by its header and its navigation file. Flight and ground both do it here."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats import envi
from orbayes.shared.navigation.earth import Floats, normals_at, sun_elevation
from orbayes.shared.navigation.places import MOST_ACROSS, Places, fit_places, lattice
from orbayes.shared.navigation.track import Track, parse_time, read_track

_FITTED_ROWS = 129
_MOST_POINTS = 2048  # of `geo points`; an even choice is taken of more


@dataclass(frozen=True)
class Camera:
    """A pinhole of `shape[1]` columns, `field_of_view` degrees wide, on its track."""

    track: Track
    shape: tuple[int, int]
    field_of_view: float

    @classmethod
    def read(cls, navigation: Path, header: bytes, shape: tuple[int, int]) -> "Camera":
        stated, degrees = envi.header_entries(header).get("field of view"), math.nan
        with suppress(ValueError):
            degrees = float(re.sub(r"(?i)[{}\"]|deg.*|\xc2?°", "", stated or ""))
        if not 0 < degrees < 180:
            found = "lacks `field of view`" if stated is None else f"has `field of view = {stated[:40]}`"
            raise OrbayesError(f"The header that goes with {navigation} {found}. Give it in degrees, as 7.8.")
        return cls(read_track(navigation, shape[0]), shape, degrees)

    def normals(self, rows: Floats, columns: Floats) -> Floats:
        """(rows, columns, 3), of rows and columns that are whole at the pixels' centres."""
        across = (2 * columns + 1) / self.shape[1] - 1
        return self.track.normals(rows, across * math.tan(math.radians(self.field_of_view / 2)))

    def places(self) -> Places:
        rows, columns = lattice(self.shape, _FITTED_ROWS, MOST_ACROSS + 1)
        normals = self.normals(rows, columns).reshape(-1, 3)
        if not np.isfinite(normals).all():
            raise OrbayesError(
                f"By {self.track.name} the camera looks past the Earth. "
                "Check that the quaternion turns the camera's axes into Earth-fixed ones, with qw first."
            )
        rows, columns = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        return fit_places(self.shape, rows, columns, normals, f"The pixels of {self.track.name}")


@dataclass(frozen=True)
class Placing:
    """What is known of a capture's place. `warnings` say what could not be used."""

    places: Places | None = None
    camera: Camera | None = None
    sun_elevation: float | None = None
    warnings: tuple[str, ...] = ()


def navigation_beside(header: Path) -> Path | None:
    """``NAME.nav``, for ``NAME.hdr`` or ``NAME.img.hdr``."""
    stem = header.with_suffix("")
    stems = [stem, stem.with_suffix("")] if stem.suffix.lower() in envi.RAW_SUFFIXES else [stem]
    paths = (Path(f"{name}{suffix}") for name in stems for suffix in (".nav", ".NAV"))
    return next(filter(Path.is_file, paths), None)


def place_capture(header: bytes, shape: tuple[int, int], navigation: Path | None = None) -> Placing:
    """By the navigation file, or else by the header's `geo points`. Bad input only gives warnings."""
    entries, warnings = envi.header_entries(header), []
    places = camera = time = None
    try:
        if navigation:
            found = Camera.read(navigation, header, shape)
            places, camera = found.places(), found
            time = float(np.interp((shape[0] - 1) / 2, found.track.rows, found.track.times))
    except OrbayesError as error:
        warnings.append(f"The navigation is not used. {error}")
    try:
        if places is None and "geo points" in entries:
            places = _through_points(entries["geo points"], shape)
            with suppress(ValueError):  # then the sun's elevation stays unknown
                time = parse_time(entries.get("acquisition time", ""))
    except OrbayesError as error:
        warnings.append(f"The header's `geo points` are not used. {error}")
    sun = 0.0
    if places and time is not None:
        sun = round(sun_elevation(time, normals_at(*places.at((shape[0] - 1) / 2, (shape[1] - 1) / 2))), 2)
    return Placing(places, camera, sun if sun > 0 else None, tuple(warnings))


def _through_points(text: str, shape: tuple[int, int]) -> Places:
    try:
        points = np.array(re.findall(r"[^\s,{}]+", text), float).reshape(-1, 4)
    except ValueError as error:
        raise FileFormatError("Give four numbers for each: column, row, latitude and longitude.") from error
    if len(points) > _MOST_POINTS:
        points = points[np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int)]
    columns, rows, latitudes, longitudes = points.T
    # ENVI counts from 1, at the first pixel's outer corner.
    return fit_points(shape, rows - 1.5, columns - 1.5, longitudes, latitudes)


def fit_points(shape: tuple[int, int], rows: Floats, columns: Floats, east: Floats, north: Floats) -> Places:
    """A grid through control points, whose rows and columns are whole at the pixels' centres."""
    normals = normals_at(east, north)
    if not (np.isfinite(normals).all() and (np.multiply(shape, 100) >= np.abs([rows, columns]).T).all()):
        raise FileFormatError(
            "One is not on Earth, or far from the capture. Latitude comes before longitude."
        )
    return fit_places(shape, rows, columns, normals, "They")
