"""When the satellite is in view of its ground station."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from orbayes.shared.errors import OrbayesError

_RISE, _SET = 0, 2
_TLE_LINE_LENGTH = 69
_MOST_DAYS_FROM_EPOCH = 366


@dataclass(frozen=True)
class Pass:
    """A period of contact, in seconds since the scenario began."""

    start: float
    end: float


@dataclass(frozen=True)
class Site:
    """A ground station: degrees north and east, and the lowest elevation at which it holds a link."""

    latitude: float
    longitude: float
    min_elevation: float


def joined(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    """The same contact time in order, with passes that touch or overlap made one."""
    result: list[Pass] = []
    for contact in sorted(passes, key=lambda contact: contact.start):
        if result and contact.start <= result[-1].end:
            result[-1] = Pass(result[-1].start, max(result[-1].end, contact.end))
        else:
            result.append(contact)
    return tuple(result)


def predict_passes(tle: str, site: Site, start: datetime | None, duration: float) -> tuple[Pass, ...]:
    """Passes over `site` in the `duration` seconds from `start`, which defaults to the TLE's epoch."""
    from skyfield.api import EarthSatellite, load, wgs84

    timescale = load.timescale(builtin=True)
    orbit = EarthSatellite(*_element_lines(tle), ts=timescale)
    station = wgs84.latlon(site.latitude, site.longitude)
    start = start or orbit.epoch.utc_datetime()
    first, last = (timescale.from_datetime(start + timedelta(seconds=offset)) for offset in (0, duration))
    # Long after an orbit has decayed SGP4 stops reporting that, and gives nonsense instead.
    stale = abs(first - orbit.epoch) > _MOST_DAYS_FROM_EPOCH and f"its epoch is {orbit.epoch.utc_iso()}"
    if failure := stale or orbit.at(first).message or orbit.at(last).message:
        raise OrbayesError(
            f"The TLE gives no orbit at {start:%Y-%m-%d %H:%M} ({failure}). Use a start nearer to its epoch."
        )

    in_view = (orbit - station).at(first).altaz()[0].degrees >= site.min_elevation
    risen = 0.0 if in_view else None
    passes = []
    for time, event in zip(*orbit.find_events(station, first, last, site.min_elevation), strict=True):
        seconds = round((time.utc_datetime() - start).total_seconds(), 1)
        if event == _RISE:
            risen = seconds
        elif event == _SET and risen is not None:
            passes.append(Pass(risen, seconds))
            risen = None
    return (*passes, Pass(risen, duration)) if risen is not None else tuple(passes)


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
