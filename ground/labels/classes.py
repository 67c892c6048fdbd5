"""From what label files call their classes to one table of ids, names and colours."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from orbayes.ground.labels.class_names import class_value, find_class, is_called
from orbayes.ground.labels.colours import coloured, parse_colour
from orbayes.ground.scenes.options import Merges
from orbayes.shared.errors import LabelError
from orbayes.shared.formats.description import LandClass

# A file may name more classes than a model takes, since most may be merged or lie outside the scenes.
MAX_CLASSES_IN_FILE = 10_000
UNLABELLED = -1  # in place of an index into the classes
DROPPED = "none"
_PLACEHOLDER = re.compile(r"class\W*\d+", re.IGNORECASE)
# What legends call the pixels that have no label. "Non-forest" and "unburnt" are classes.
_NO_CLASS = re.compile(
    r"[\W_]*((un|no[nt]?|nicht|sin)[\W_]*([ck]las|label|annot|assign|defin|known|mapp|data|value)"
    r"|(none|null|nan|n/?a|back ?ground|bg|void|empty|blank|fill|ignored?|masked|missing|outside)"
    r"([\W_]*$| pixels))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Tag:
    """A class as one file knows it: by `value`, a number or a name, with whatever else the file tells."""

    value: int | str
    id: int | None = None
    name: str | None = None
    colour: str | None = None


def default_name(class_id: int) -> str:
    return f"Class {class_id}"


def is_class_zero(tag: Tag) -> bool:
    """Whether a file gives 0, which otherwise means no label, the name of a real class."""
    return tag.value == 0 and _has_own_name(tag) and not _NO_CLASS.match(str(tag.name))


def class_zero_notes(source: str, tags: Sequence[Tag]) -> list[str]:
    return [
        f"{source} calls 0 {tag.name!r}, so 0 is a class. If it means no label, pass --unlabelled 0."
        for tag in tags
        if is_class_zero(tag)
    ]


def settle_classes(
    files: Sequence[Sequence[Tag]], known: Sequence[LandClass], merges: Merges
) -> tuple[tuple[LandClass, ...], list[int | None]]:
    """The classes in ascending id, and the class id of each tag of each file, or None if it is dropped.

    Numbers are ids, unless their names contradict an earlier file or the `known` classes, which stay as they
    are. Names are matched whatever their letter case, and new ones get ids in alphabetical order.
    """
    by_id = {land.id: land for land in known}
    tags = [tag for file in files for tag in file]
    # The ids that a model's merges took away are not free for its new classes.
    merged = {class_value(member) for members in merges.values() for member in members if known}
    reserved = merged | {tag.value for tag in tags}

    def unused_id() -> int:
        return next(each for each in count(max([0, *by_id]) + 1) if each not in reserved)

    numbered: list[int | None] = []
    for file in files:
        earlier = _ids_by_name(by_id)
        for tag in file:
            class_id = None
            if isinstance(tag.value, int):
                class_id = _id_of_number(tag, by_id.get(tag.value), earlier, merges if known else {})
                class_id = unused_id() if class_id is None else class_id
                _note(by_id, class_id, tag)
            numbered.append(class_id)
    # A colour in a picture is the known class that has it.
    names = {land.colour: land.id for land in reversed(known)} | _ids_by_name(by_id)
    texts = [tag for tag in tags if isinstance(tag.value, str)]
    for tag in sorted(texts, key=lambda tag: (tag.id is None, str(tag.value).casefold())):
        name = str(tag.value)
        if name.casefold() not in names:
            free = tag.id is not None and (tag.id not in by_id or by_id[tag.id].name == default_name(tag.id))
            names[name.casefold()] = tag.id if tag.id is not None and free else unused_id()
        _note(by_id, names[name.casefold()], replace(tag, name=name))
    ids = [
        names[str(tag.value).casefold()] if class_id is None else class_id
        for tag, class_id in zip(tags, numbered, strict=True)
    ]

    by_id |= {land.id: land for land in known}
    aliases = {tag.name.casefold(): class_id for tag, class_id in zip(tags, ids, strict=True) if tag.name}
    moves = _merge(by_id, merges, aliases, known)
    for land in by_id.values():
        if not -(2**31) < land.id < 2**31:
            raise LabelError(f"The class id {land.id} does not fit in 32 bits. Renumber it, or use names.")
    return coloured([by_id[class_id] for class_id in sorted(by_id)]), [
        moves.get(class_id, class_id) for class_id in ids
    ]


def _ids_by_name(by_id: Mapping[int, LandClass]) -> dict[str, int]:
    return {land.name.casefold(): land.id for land in reversed(list(by_id.values()))}


def _has_own_name(tag: Tag | LandClass) -> bool:
    return bool(tag.name) and not _PLACEHOLDER.fullmatch(str(tag.name))


def _id_of_number(
    tag: Tag, holder: LandClass | None, earlier: Mapping[str, int], merges: Merges
) -> int | None:
    """The id of a numbered class, or None if it needs a new one. `holder` has that number so far."""
    own = LandClass(int(tag.value), tag.name or "", "")
    if not _has_own_name(tag):
        return own.id
    if holder:
        took_in = (
            member for name, members in merges.items() if is_called(holder, name) for member in members
        )
        if is_called(holder, own.name) or any(is_called(own, member) for member in took_in):
            return own.id
    return earlier.get(own.name.casefold(), None if holder and _has_own_name(holder) else own.id)


def _note(by_id: dict[int, LandClass], class_id: int, tag: Tag) -> None:
    """Add a class, or fill in the name or colour that an earlier file did not give."""
    land = by_id.get(class_id, LandClass(class_id, default_name(class_id), ""))
    name = tag.name if tag.name and land.name == default_name(class_id) else land.name
    by_id[class_id] = LandClass(class_id, name, land.colour or parse_colour(tag.colour) or "")


def _merge(
    by_id: dict[int, LandClass], merges: Merges, aliases: Mapping[str, int], known: Sequence[LandClass]
) -> dict[int, int | None]:
    """Merge classes in place, and return where each old id went.

    A merge goes into the class of its name or id if there is one, else into its first member, renamed.
    In a model's later labels, a member may go by the name that the model replaced, its alias, or be absent.
    """
    before = list(by_id.values())
    moves: dict[int, int | None] = {}

    def occurs(member: str | int) -> bool:
        return any(is_called(land, member) for land in before)

    for name, given in merges.items():
        members = [m if occurs(m) else aliases.get(str(class_value(m)).casefold(), m) for m in given]
        is_settled = any(is_called(land, name) or name.casefold() == DROPPED for land in known)
        if is_settled and not (members := list(filter(occurs, members))):
            continue
        value = class_value(name)
        old = [before[find_class(member, before, f"merge into {name!r}")] for member in members]
        if value is None or not old:
            raise LabelError(f"The merge {name!r} is empty. Give it a name and the classes that it takes.")
        same = [c for c in before if is_called(c, name)]
        target: LandClass | None = same[0] if same else replace(old[0], name=str(value))
        if isinstance(value, int) and not same:
            target = LandClass(value, default_name(value), old[0].colour)
        elif str(value).casefold() == DROPPED:
            target = None
        new_id = target.id if target else None
        for land in [*old, *(same[:1] if target else ())]:
            if moves.setdefault(land.id, new_id) != new_id:
                raise LabelError(f"The class {land.name!r} is in two merges. Keep it in one.")
            if land not in known:
                by_id.pop(land.id, None)
        if target:
            by_id.setdefault(target.id, target)
    return moves
