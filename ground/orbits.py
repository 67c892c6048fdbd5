"""Orbits from two-line elements, and navigation files from those."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from orbayes.shared.errors import OrbayesError
from orbayes.shared.navigation.earth import unit
from orbayes.shared.navigation.track import Track

_TLE_LINE_LENGTH = 69
_MOST_DAYS_FROM_EPOCH = 366
_MOST_LINES = 1025


def predict_track(
    tle: str, start: float, rows: int, frame_rate: float, angles: Sequence[Sequence[float]]
) -> Track:
    """The navigation of `rows` rows, the first of which is taken at the POSIX time `start`.

    `angles` are the roll, pitch and yaw in degrees. Each is one value, or several at even steps from the
    first row to the last. At 0 the camera's +z is to the Earth's centre, and +y to the right of the orbit.
    """
    from scipy.interpolate import CubicSpline
    from scipy.spatial.transform import Rotation
    from skyfield.framelib import itrs

    lines = np.unique(np.linspace(0, max(rows - 1, 1), _MOST_LINES).round())
    times = start + lines / frame_rate
    orbit, moments = read_orbit(tle, [datetime.fromtimestamp(time, UTC) for time in times])
    state, to_earth = orbit.at(moments), itrs.rotation_at(moments)
    position, motion = (
        np.einsum("ijn,jn->ni", to_earth, v) for v in (state.position.m, state.velocity.m_per_s)
    )
    down, right = unit(-position), unit(np.cross(motion, position))
    frame = Rotation.from_matrix(np.stack([np.cross(right, down), right, down], axis=-1))
    steps = [np.resize(values, max(len(values), 2)) for values in reversed(angles)]
    turns = [CubicSpline(np.linspace(0, lines[-1], len(values)), values)(lines) for values in steps]
    attitude = frame * Rotation.from_euler("ZYX", np.column_stack(turns), degrees=True)
    return Track("the predicted orbit", lines, times, position, np.roll(attitude.as_quat(), 1, axis=1))


def read_orbit(tle: str, moments: Sequence[datetime]) -> tuple[Any, Any]:
    """Skyfield's satellite, and `moments` as its times, once the TLE is known to give an orbit then."""
    from skyfield.api import EarthSatellite, load

    orbit = EarthSatellite(*_element_lines(tle), ts=load.timescale(builtin=True))
    times = orbit.epoch.ts.from_datetimes(moments or [orbit.epoch.utc_datetime()])
    # Long after an orbit has decayed SGP4 stops reporting that, and gives nonsense instead.
    stale = abs(times[0] - orbit.epoch) > _MOST_DAYS_FROM_EPOCH and f"its epoch is {orbit.epoch.utc_iso()}"
    if failure := stale or orbit.at(times[0]).message or orbit.at(times[-1]).message:
        raise OrbayesError(
            f"The TLE gives no orbit at {times[0].utc_datetime():%Y-%m-%d %H:%M} ({failure}). "
            "Use a start nearer to its epoch."
        )
    return orbit, times


def _element_lines(tle: str) -> list[str]:
    """The two lines of elements, without a title. SGP4 would read a mistyped digit as another orbit."""
    from sgp4.io import compute_checksum

    lines = [line.strip() for line in tle.splitlines() if line.strip()][-2:]
    if [line[:2] for line in lines] != ["1 ", "2 "] or {len(line) for line in lines} != {_TLE_LINE_LENGTH}:
        raise OrbayesError(
            f'The TLE does not end in two lines of {_TLE_LINE_LENGTH} characters that begin "1 " and "2 ". '
            "Copy it again, with its spaces."
        )
    for line in lines:
        if line[-1] != str(compute_checksum(line)):
            raise OrbayesError(
                f"Line {line[0]} of the TLE ends in {line[-1]}, but its checksum is "
                f"{compute_checksum(line)}. Copy it again."
            )
    return lines
