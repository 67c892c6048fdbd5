"""When the satellite is in view of its ground station."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from orbayes.ground.orbits import read_orbit

_RISE, _SET = 0, 2


@dataclass(frozen=True)
class Pass:
    """A period of contact, in seconds since the scenario began."""

    start: float
    end: float


def joined(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    """The same contact time in order, with passes that touch or overlap made one."""
    result: list[Pass] = []
    for contact in sorted(passes, key=lambda contact: contact.start):
        if result and contact.start <= result[-1].end:
            result[-1] = Pass(result[-1].start, max(result[-1].end, contact.end))
        else:
            result.append(contact)
    return tuple(result)


def predict_passes(
    tle: str, site: tuple[float, float], elevation: float, start: datetime | None, duration: float
) -> tuple[Pass, ...]:
    """Passes above an `elevation` at a latitude and longitude, from `start` or else the TLE's epoch."""
    from skyfield.api import wgs84

    start = start or read_orbit(tle, [])[0].epoch.utc_datetime()
    orbit, (first, last) = read_orbit(tle, [start, start + timedelta(seconds=duration)])
    station = wgs84.latlon(*site)
    in_view = (orbit - station).at(first).altaz()[0].degrees >= elevation
    risen = 0.0 if in_view else None
    passes = []
    for time, event in zip(*orbit.find_events(station, first, last, elevation), strict=True):
        seconds = round((time.utc_datetime() - start).total_seconds(), 1)
        if event == _RISE:
            risen = seconds
        elif event == _SET and risen is not None:
            passes.append(Pass(risen, seconds))
            risen = None
    return (*passes, Pass(risen, duration)) if risen is not None else tuple(passes)
