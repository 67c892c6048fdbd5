"""A navigation file: the camera's time, position and attitude at some rows, and so what each pixel sees."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from orbayes.shared.csv_files import CsvTable, find_table
from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.navigation.earth import SEMI_AXES, SPIN, Floats, seen_from, turned_east, unit

COLUMNS = ("row", "time", "x", "y", "z", "qw", "qx", "qy", "qz")
_MAX_BYTES = 2**23
_LENGTH_TOLERANCE = 0.01  # of a quaternion; more is no rounding, but other numbers


@dataclass(frozen=True, eq=False)
class Track:
    """Rising rows, their POSIX times, Earth-fixed metres, and unit quaternions from camera to Earth."""

    name: str
    rows: Floats
    times: Floats
    positions: Floats
    attitudes: Floats

    def normals(self, rows: Floats, slopes: Floats) -> Floats:
        """(rows, slopes, 3): the places that are seen along the camera's (0, slope, 1).

        Between two lines the camera moves and turns evenly among the stars, while the Earth spins below it.
        """
        before = np.clip(np.searchsorted(self.rows, rows) - 1, 0, len(self.rows) - 2)
        share = (rows - self.rows[before]) / np.diff(self.rows)[before]
        spin = SPIN * np.diff(self.times)[before]
        ends = self.positions[before], turned_east(self.positions[before + 1], spin)
        radii = np.linalg.norm(ends, axis=-1)
        position = _slerp(unit(ends[0]), unit(ends[1]), share) * (radii[0] + share * np.diff(radii, axis=0)).T

        first, last = self.attitudes[before], self.attitudes[before + 1]
        spun = last[:, ::-1] * [-1, -1, 1, 1]  # by half a turn about the Earth's axis
        last = np.cos(spin / 2)[:, None] * last + np.sin(spin / 2)[:, None] * spun
        w, x, y, z = _slerp(first, last * np.copysign(1, (first * last).sum(axis=1))[:, None], share).T
        across = np.stack([2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)], axis=-1)
        ahead = np.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], axis=-1)

        position, across, ahead = (turned_east(v, -spin * share)[:, None] for v in (position, across, ahead))
        return seen_from(position, ahead + slopes[:, None] * across)

    def as_text(self) -> str:
        lines = [",".join(COLUMNS)]
        for row, time, position, attitude in zip(
            self.rows, self.times, self.positions, self.attitudes, strict=True
        ):
            stamp = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
            numbers = [*(f"{metres:.3f}" for metres in position), *(f"{part:.10f}" for part in attitude)]
            lines.append(",".join([f"{row:.0f}", stamp, *numbers]))
        return "\n".join([*lines, ""])


def _slerp(first: Floats, last: Floats, share: Floats) -> Floats:
    turn = np.arcsin(np.linalg.norm(last - first, axis=1) / 2) * 2 / np.pi
    weights = [part * np.sinc(part * turn) for part in (1 - share, share)]
    return unit(weights[0][:, None] * first + weights[1][:, None] * last)


def parse_time(text: str) -> float:
    """ISO 8601 as a POSIX time; UTC unless it says otherwise. Raises `ValueError`."""
    moment = datetime.fromisoformat(text.strip("{}\"' ").upper().removesuffix("UTC").strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_track(path: Path, height: int) -> Track:
    """Read the navigation of a capture that has `height` rows."""
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise OrbayesError(f"{path} has more than {_MAX_BYTES:,} bytes. Keep fewer of its lines.")
    table = find_table(path, lambda names: names >= set(COLUMNS))
    if table is None:
        raise FileFormatError(f"{path} is not a navigation file. It needs the header {','.join(COLUMNS)}.")
    rows, first = np.unique(table.numbers("row"), return_index=True)
    if len(rows) < len(table.lines):
        repeated = np.setdiff1d(np.arange(len(table.lines)), first)[0]
        raise table.error(repeated, "row", "as on an earlier line", "Give each row once")
    if len(rows) < 2 or rows[0] > 0 or rows[-1] < height - 1:
        found = f"rows {rows[0]:g} to {rows[-1]:g}" if len(rows) else "no rows"
        raise OrbayesError(f"{path} has {found}. Give at least the capture's rows 0 and {height - 1}.")
    times = np.array([_time_in(table, line) for line in range(len(rows))])
    positions, attitudes = (
        np.column_stack([table.numbers(name) for name in names]) for names in (COLUMNS[2:5], COLUMNS[5:])
    )
    with np.errstate(over="ignore"):
        heights, lengths = np.linalg.norm(positions / SEMI_AXES, axis=1), np.linalg.norm(attitudes, axis=1)
    for line in np.flatnonzero((heights <= 1) | (heights > 100))[:1]:
        raise table.error(line, "x", "and the position is in no orbit of the Earth", "Give x, y, z in metres")
    for line in np.flatnonzero(np.abs(lengths - 1) > _LENGTH_TOLERANCE)[:1]:
        raise table.error(line, "qw", "and the quaternion's length is not 1", "Correct it")
    for line in first[1:][np.diff(times[first]) < 0][:1]:
        raise table.error(line, "time", "which is before an earlier row's", "Correct it")
    return Track(str(path), rows, times[first], positions[first], unit(attitudes[first]))


def _time_in(table: CsvTable, line: int) -> float:
    try:
        return parse_time(table.columns["time"][line])
    except ValueError as error:
        raise table.error(
            line, "time", "which is no time", "Write it like 2027-03-01T10:15:00.25Z"
        ) from error
