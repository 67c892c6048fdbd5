"""From a plan's tables to a checked `Plan`. The ground checks with this before signing, and flight again."""

import json
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.formats import plan_values as values
from orbayes.shared.formats.plan import PLAN_VERSION, Part, Pause, Plan, Request, Rule
from orbayes.shared.toml_files import choices_near

MAX_PLAN_BYTES = 2**16  # as JSON
MOST_TABLES = 256  # of each kind that can be repeated
_PROBLEMS_SHOWN = 8
_FROM_OPTION = "default"

_Readers = Mapping[str, Callable[[Any], Any]]


def _or_default(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if str(value).lower() == _FROM_OPTION else read(value)


_PRIORITY = values.number(-1_000_000, 1_000_000)
_SPECTRA = values.number(0, 1024, int)
_PART: _Readers = {
    "rows": values.span,
    "columns": values.span,
    "bands": values.bands,
    "error": values.number(0, 1_000_000),
}
_RAW: _Readers = {
    "avoid": values.names,
    "strips": values.number(1, 64, int),
    "around": values.number(0, 4096, int),
    "raw_priority": _PRIORITY,
    **_PART,
}
_SETTINGS: _Readers = {
    **dict.fromkeys(("quota", "memory", "downlink", "job_memory"), values.size),
    "job_time": values.duration,
    "threads": values.number(1, 64, int),
    "drift": values.fraction,
    "spectra": _SPECTRA,
    "correction": values.flag,
    "cloud_classes": values.names,
    "false_alarm_rate": values.fraction,
}
# Each table's keys with their readers. The top of the file is the table with no name.
_KEYS: Mapping[str, _Readers] = {
    "": {
        "version": values.number(1, PLAN_VERSION, int),
        "from": values.time,
        **dict.fromkeys(("list", "delete_held"), values.flag),
        **dict.fromkeys(("delete", "pin", "unpin", "cancel_fetches"), values.numbers),
        "cancel_plans": lambda value: tuple(map(values.number(1, 2**32 - 1, int), values.listed(value))),
    },
    "rule": {
        "name": values.name,
        "when": values.conditions,
        "targets": values.names,
        "send": values.send,
        "priority": _PRIORITY,
        "spectra": _SPECTRA,
        **dict.fromkeys(("keep", "alert"), values.flag),
        **_RAW,
    },
    "fetch": {"capture": values.number(1, values.LAST_CAPTURE, int), "priority": _PRIORITY, **_PART},
    "pause": {"from": values.time, "until": values.time, "every": values.duration},
    "settings": {key: _or_default(read) for key, read in _SETTINGS.items()},
    "receipts": {
        "hashes": values.receipts,
        "last_event": values.number(0, 2**32 - 1, int),
        "files": values.unhashed,
    },
}
_REPEATED = {"rule": (), "fetch": ("capture",), "pause": ("from", "until")}  # with the keys that each needs


def _both(one: Iterable[Any], other: Iterable[Any]) -> Any:
    return min({*one} & {*other}, default=None)


# What the keys of each table may not say together: the complaint, and a search for its culprit.
_CONFLICTS: Mapping[str, Mapping[str, Callable[[Any], Any]]] = {
    "rule": {
        '.{} chooses raw data, and needs send = "raw".': lambda t: t.get("send") != "raw" and _both(t, _RAW),
        '.spectra needs send = "map".': lambda t: t.get("send") != "map" and "spectra" in t,
        ".{} finds its own windows. Drop it, or rows and columns.": lambda t: (
            _both(t, ("rows", "columns")) and _both(t, ("avoid", "strips", "around"))
        ),
        ".around finds its own windows. Drop it, or {}.": lambda t: (
            "around" in t and _both(t, ("avoid", "strips"))
        ),
        '.around needs a class to look for, as in when = {{ bloom = ">=5 pixels" }}.': lambda t: (
            "around" in t and not Rule("", t.get("when", ())).sought
        ),
    },
    "pause": {
        ".until is not after its from. Swap or mend them.": lambda t: t["until"] <= t["from"],
        " would never end. Make every longer.": lambda t: t.get("every", math.inf) <= t["until"] - t["from"],
    },
    "": {
        "Capture {} is both fetched and deleted.": lambda t: _both(
            (one["capture"] for one in t.get("fetch", ())), t.get("delete", ())
        ),
        "Capture {} is both pinned and deleted.": lambda t: _both(t.get("pin", ()), t.get("delete", ())),
        "Capture {} is both pinned and unpinned.": lambda t: _both(t.get("pin", ()), t.get("unpin", ())),
    },
}


def parse_plan(tables: Mapping[str, Any], name: str = "The plan") -> Plan:
    """Check a plan's tables, in which dates are text.

    Raises
    ------
    OrbayesError
        With a line for each of the first few problems, under `name`.
    """
    if type(version := tables.get("version")) is int and version > PLAN_VERSION:
        raise NewerFormatError(name, "plan", version, PLAN_VERSION)
    problems: list[str] = []
    top = _read("", tables, "", problems)
    rules = tuple(_rule(number, table) for number, table in enumerate(top.get("rule", ()), 1))
    if problems := problems or list(_order_problems(rules)):
        raise OrbayesError("\n  ".join([f"{name} cannot be used:", *problems[:_PROBLEMS_SHOWN]]))
    pauses = tuple(Pause(one["from"], one["until"], one.get("every")) for one in top.get("pause", ()))
    receipts = top.get("receipts", {})
    return Plan(
        tables=tables,
        start=top.get("from", -math.inf),
        rules=rules if "rule" in top else None,
        pauses=pauses if "pause" in top else None,
        fetches=tuple(
            Request(one["capture"], _part(one), one.get("priority", 0)) for one in top.get("fetch", ())
        ),
        receipts=receipts.get("hashes", ()),
        last_event=receipts.get("last_event", 0),
        list_captures=top.get("list", False),
        **{field.name: top[field.name] for field in fields(Plan) if field.name in top.keys() - {"receipts"}},
    )


def encode_plan(plan: Plan) -> bytes:
    """The content of a plan's upload. Raises `OrbayesError` past `MAX_PLAN_BYTES`."""
    text = json.dumps({**plan.tables, "version": PLAN_VERSION}, separators=(",", ":")).encode()
    if len(text) > MAX_PLAN_BYTES:
        raise OrbayesError(
            f"The plan takes {len(text):,} bytes, and the limit is {MAX_PLAN_BYTES:,}. "
            "Split it, or give receipts for fewer files."
        )
    return zlib.compress(text, 9)


def decode_plan(content: bytes) -> Plan:
    """The plan in the content of an upload. Raises `OrbayesError` if there is no sound one."""
    try:
        inflater = zlib.decompressobj()
        text = inflater.decompress(content, MAX_PLAN_BYTES + 1)
        if len(text) > MAX_PLAN_BYTES or not inflater.eof or inflater.unused_data:
            raise ValueError("it is cut short or too long")
        if not isinstance(tables := json.loads(text), dict):
            raise ValueError("it is not a table")
        return parse_plan(tables)
    except (ValueError, RecursionError, zlib.error) as error:
        raise OrbayesError(f"The plan is malformed: {error}. Prepare it with: orbayes sign") from error


def _read(kind: str, table: Any, place: str, problems: list[str]) -> dict[str, Any]:
    """Gathers every problem, so that one run of ``sign`` shows them all."""
    if not isinstance(table, Mapping):
        problems.append(f"{place} should be one table of keys. Write it under [{place}].")
        return {}
    found: dict[str, Any] = {}
    before = len(problems)
    for key, value in table.items():
        where = f"{place}.{key[:80]}".lstrip(".")
        try:
            if key in _KEYS[kind]:
                found[key] = _KEYS[kind][key](value)
            elif kind or not key or key not in _KEYS:
                problems.append(f"{where} is not a key. {_cure_for_key(key[:80], kind)}")
            elif key not in _REPEATED:
                found[key] = _read(key, value, key, problems)
            elif not isinstance(value, list) or not all(isinstance(one, Mapping) for one in value):
                problems.append(f"{key} can be repeated, so write each under [[{key}]].")
            elif len(value) > MOST_TABLES:
                problems.append(f"There are {len(value):,} of [[{key}]]; the limit is {MOST_TABLES}.")
            else:
                found[key] = [_read(key, one, f"{key}[{n}]", problems) for n, one in enumerate(value, 1)]
        except OrbayesError as error:
            problems.append(f"{where} is {json.dumps(value, ensure_ascii=False):.80}. {error}")
    problems += [f"{place}.{key} is missing." for key in _REPEATED.get(kind, ()) if key not in table]
    if len(problems) == before:
        culprits = {text: search(found) for text, search in _CONFLICTS.get(kind, {}).items()}
        problems += [place + text.format(culprit) for text, culprit in culprits.items() if culprit]
    return found


def _rule(number: int, table: Mapping[str, Any]) -> Rule:
    own = {key: value for key, value in table.items() if key not in _PART}
    return Rule(**{"name": f"rule[{number}]", **own}, part=_part(table))


def _order_problems(rules: Sequence[Rule]) -> Iterator[str]:
    for number, rule in enumerate(rules, 1):
        if rule.name in [later.name for later in rules[number:]]:
            yield f"Two rules are named {rule.name}. Give each a name of its own."
        if not (rule.when or rule.targets) and number < len(rules):
            yield f"rule[{number}] matches every capture, and hides the rest. Give it a when, or put it last."


def _part(table: Mapping[str, Any]) -> Part:
    return Part(**{key: table[key] for key in _PART if key in table})


def _cure_for_key(key: str, kind: str) -> str:
    known = [*_KEYS[kind], *(() if kind else filter(None, _KEYS))]
    homes = [table for table, keys in _KEYS.items() if key in keys]
    if kind and (key in _KEYS or "" in homes):  # TOML puts a key under the last header above it
        return "Move it to the top of the file, above the first table."
    if homes and not get_close_matches(key, known, cutoff=0.8):
        return f"Move it to the table {' or '.join(homes)}."
    return choices_near(key, known)
