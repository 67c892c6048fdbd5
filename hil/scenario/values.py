"""The kinds of value in a scenario, as users type them."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from orbayes.ground.toml_values import parsed_by
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.events import KINDS, CaptureRefused
from orbayes.shared.toml_files import choices_near
from orbayes.shared.units import parse_duration, parse_energy, parse_power

MAX_DURATION = 366 * 86400
MAX_ENTRIES = 100_000  # on the timeline, repeats included; also the most passes


def _within_a_year(seconds: float) -> float:
    if seconds > MAX_DURATION:
        raise ValueError(f"A scenario lasts {MAX_DURATION // 86400} days at most.")
    return seconds


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    path = (info.context or {}).get("folder", Path()) / path.expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist. A relative path starts from the scenario's folder.")
    return path.absolute()


Seconds = Annotated[float, parsed_by(parse_duration), AfterValidator(_within_a_year)]
Period = Annotated[Seconds, Field(gt=0)]
Watts = Annotated[float, parsed_by(parse_power)]
Joules = Annotated[float, parsed_by(parse_energy), Field(gt=0)]
Existing = Annotated[Path, AfterValidator(_beside_scenario)]
Count = Annotated[int, Field(ge=1, le=MAX_ENTRIES, strict=True)]


def clock_time(seconds: float) -> str:
    """Time since the start of a scenario, as ``T+1:35:07``."""
    minutes, second = divmod(int(seconds), 60)
    return f"T+{minutes // 60}:{minutes % 60:02}:{second:02}"


def check_event_kind(kind: str) -> str:
    if kind == CaptureRefused.kind:
        raise OrbayesError(f"The event {kind} is no longer sent. Write capture-held.")
    if kind not in KINDS:
        raise OrbayesError(f"There is no event {kind!r}. {choices_near(kind, KINDS)}")
    return kind


def check_capture_name(name: str) -> str:
    """It becomes a file name on board and on the ground. The limit leaves room to number repeats."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}(-\d{1,6})?", name):
        raise OrbayesError(f"{name!r} cannot name a capture. Use at most 48 of A-Z, a-z, 0-9, - and _.")
    return name


CaptureName = Annotated[str, parsed_by(check_capture_name)]
EventKind = Annotated[str, parsed_by(check_event_kind)]
