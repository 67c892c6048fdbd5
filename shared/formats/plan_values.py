"""The kinds of value in a plan, as users type them. Each reader's error says what to write instead."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import MAX_BANDS
from orbayes.shared.formats.plan import CHANGE, Condition, Send, plain
from orbayes.shared.toml_files import choices_near
from orbayes.shared.units import parse_duration, parse_size

LAST_CAPTURE = 10**8 - 1
MOST_NUMBERS = 10_000
_MOST_NAME_BYTES = 64
_SHARE = r"(\d{1,3}(?:\.\d*)?|\.\d+)\s*(%?)"
_BOUND = re.compile(rf"\s*(>=|<=|>|<)\s*{_SHARE}\s*")
_COUNT = re.compile(r"\s*(>=|<=|>|<)\s*(\d{1,10})\s*(?:pixels?|px)\s*", re.IGNORECASE)
_SIGNS = str.maketrans({"\N{GREATER-THAN OR EQUAL TO}": ">=", "\N{LESS-THAN OR EQUAL TO}": "<="})
_RANGE = re.compile(r"\s*(\d{1,8})\s*(?:[-\N{EN DASH}]\s*(\d{1,8})\s*)?")
_ELAPSED = re.compile(r"\s*T\s*([+-])(.*)", re.IGNORECASE)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def number(least: int, most: int, kind: type = float) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) not in (int, kind) or not least <= value <= most:
            noun = "whole number" if kind is int else "number"
            raise OrbayesError(f"Write a {noun} from {least:,} to {most:,}, without quotes.")
        return kind(value)

    return read


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise OrbayesError("Write true or false, without quotes.")
    return value


def name(value: Any) -> str:
    text = str(value).strip() if type(value) in (str, int) else ""
    if not text.isprintable() or not 0 < len(text.encode()) <= _MOST_NAME_BYTES:
        raise OrbayesError(f"Write a name of 1 to {_MOST_NAME_BYTES} bytes of printable text, in quotes.")
    return text


def names(value: Any) -> tuple[str, ...]:
    return tuple(map(name, listed(value)))


def send(value: Any) -> Send:
    word, known = str(value).strip().lower(), [str(choice) for choice in Send]
    if word not in known:
        raise OrbayesError(choices_near(word[:40], known))
    return Send(word)


def size(value: Any) -> int:
    has_unit = any(map(str.isalpha, str(value)))  # a quota of 2, read as bytes, would empty the store
    if not (has_unit and 0 < (count := parse_size(str(value)[:40])) <= 2**50):
        raise OrbayesError('Write a size above 0 with its unit, such as "4MiB".')
    return count


def fraction(value: Any, may_be_one: bool = False) -> float:
    if isinstance(value, str) and (match := re.fullmatch(rf"\s*{_SHARE}\s*", value)):
        value = float(match[1]) / (100 if match[2] else 1)
    if type(value) not in (int, float) or not (0 <= value < 1 or (value == 1 and may_be_one)):
        span = "from 0 to 1" if may_be_one else "below 1"
        raise OrbayesError(f'Write a fraction {span}, or a percentage in quotes, such as 0.01 or "1%".')
    return float(value)


def conditions(value: Any) -> tuple[Condition, ...]:
    if not isinstance(value, dict):
        raise OrbayesError('Write a table, such as { cloud = ">70%" }.')
    return tuple(_condition(name(key), bound) for key in value for bound in listed(value[key]) or [None])


def _condition(subject: str, bound: Any) -> Condition:
    text = bound.translate(_SIGNS) if isinstance(bound, str) else ""
    if (match := _COUNT.fullmatch(text)) and plain(subject) != CHANGE:
        return Condition(subject, match[1], int(match[2]), in_pixels=True)
    if not (match := _BOUND.fullmatch(text)):
        raise OrbayesError(
            f'Bound {subject} by <, <=, > or >= and a share, as in ">70%" or [">5%", "<30%"]. '
            'A class may also be counted, as in ">=5 pixels".'
        )
    share = float(match[2]) / (100 if match[3] else 1)
    if share > 1 or (share == 1 and not match[3]):
        raise OrbayesError(
            f'Write the share of {subject} as a percentage up to 100, such as ">70%", '
            'or a count such as ">70 pixels".'
        )
    return Condition(subject, match[1], share)


def span(value: Any) -> tuple[int, int]:
    is_pair = isinstance(value, list | tuple) and [type(end) for end in value] == [int, int]
    if not (is_pair and 0 <= value[0] < value[1] < 2**31):
        raise OrbayesError("Write the first, from 0, and one past the last, such as [100, 200].")
    return value[0], value[1]


def numbers(value: Any, most: int = LAST_CAPTURE) -> tuple[int, ...]:
    """From a list such as ``[3, "12-15"]``, or the text ``"3,12-15"``."""
    found: set[int] = set()
    for part in (part for item in listed(value) for part in str(item).split(",")):
        match = _RANGE.fullmatch(part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 0 < first <= last <= most:
            raise OrbayesError(f'Write numbers from 1 to {most:,} and rising ranges, such as "3,12-15".')
        if len(found) + last - first >= MOST_NUMBERS:
            raise OrbayesError(f"Name at most {MOST_NUMBERS:,} at once, such as 3,12-15.")
        found.update(range(first, last + 1))
    return tuple(sorted(found))


def bands(value: Any) -> tuple[int, ...]:
    if isinstance(value, list):  # [1, 60] could be two bands or sixty
        raise OrbayesError('Write bands as text, counted from 1, such as "1-60" or "3,12-15".')
    return tuple(band - 1 for band in numbers(value, MAX_BANDS))


def duration(value: Any) -> float:
    if (seconds := parse_duration(str(value)[:40])) < 1:
        raise OrbayesError('Write a time of a second or more, such as "95min".')
    return seconds


def is_date(value: Any) -> bool:
    return not _ELAPSED.fullmatch(str(value))


def time(value: Any) -> float:
    """Seconds on the satellite's clock, which dates take to count from 1970 in UTC."""
    if match := _ELAPSED.fullmatch(str(value)):
        return math.copysign(parse_duration(match[2][:40]), float(f"{match[1]}1"))
    try:
        date = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError) as error:
        raise OrbayesError(
            'Write a date and time, such as 2027-03-01T12:00:00Z, or "T+2h" for a clock that starts at 0.'
        ) from error


def receipts(value: Any) -> tuple[bytes, ...]:
    if not all(
        isinstance(one, str) and re.fullmatch(r"\d{8}:[0-9a-f]{16}", one, re.A) for one in listed(value)
    ):
        raise OrbayesError("Write a capture's 8 digits, a colon, and 16 hex digits of the file's SHA-256.")
    return tuple(one[:8].encode() + bytes.fromhex(one[9:]) for one in listed(value))


def unhashed(value: Any) -> None:
    raise OrbayesError("These are hashed by orbayes sign. Prepare the plan with it.")
