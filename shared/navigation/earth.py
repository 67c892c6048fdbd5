"""The WGS 84 ellipsoid and the sun. A place is its unit normal, which has no seam at a pole or at 180°."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

SEMI_AXES = np.array([6378137.0, 6378137.0, 6356752.314245])  # metres
SPIN = 7.292115e-5  # radians a second
_J2000 = 946728000.0  # as a POSIX time


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def normals_at(longitudes: ArrayLike, latitudes: ArrayLike) -> Floats:
    """NaN for degrees that are not on Earth, such as a file's fill value."""
    on_earth = (np.abs(longitudes) <= 360) & (np.abs(latitudes) <= 90)
    east, north = (np.radians(np.where(on_earth, degrees, np.nan)) for degrees in (longitudes, latitudes))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)


def degrees_of(normals: Floats) -> tuple[Floats, Floats]:
    """Longitudes and latitudes."""
    x, y, z = np.moveaxis(normals, -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def surface_points(normals: Floats) -> Floats:
    """Earth-fixed positions, in metres."""
    return unit(normals * SEMI_AXES) * SEMI_AXES


def seen_from(positions: Floats, directions: Floats) -> Floats:
    """Where lines of sight meet the ellipsoid; NaN for one that misses it."""
    start, way = positions / SEMI_AXES, unit(directions / SEMI_AXES)
    nearest = -(start * way).sum(axis=-1, keepdims=True)
    depth = nearest**2 - (start**2).sum(axis=-1, keepdims=True) + 1
    distance = nearest - np.sqrt(np.where((depth >= 0) & (nearest > 0), depth, np.nan))
    return unit((start + distance * way) / SEMI_AXES)


def sun_elevation(time: float, normal: Floats) -> float:
    """In degrees at a POSIX time, without refraction: the Astronomical Almanac's formulas, good to 0.02°."""
    days = (time - _J2000) / 86400
    anomaly, tilt = np.radians([357.528 + 0.9856003 * days, 23.439 - 4e-7 * days])
    along = np.radians(280.46 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.02 * np.sin(2 * anomaly))
    sun = np.array([np.cos(along), np.cos(tilt) * np.sin(along), np.sin(tilt) * np.sin(along)])
    sidereal = np.radians(280.46061837 + 360.98564736629 * days)
    return float(np.degrees(np.arcsin(np.clip(turned_east(normal, sidereal) @ sun, -1, 1))))


def turned_east(vectors: Floats, angles: ArrayLike) -> Floats:
    """About the Earth's axis, by radians."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.stack([cosine * x - sine * y, sine * x + cosine * y, z], axis=-1)
