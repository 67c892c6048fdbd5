"""Which attribute of a table of features holds the class, and which its id, name and colour."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.class_names import class_value
from orbayes.ground.labels.classes import MAX_CLASSES_IN_FILE, Tag, is_class_zero
from orbayes.ground.labels.colours import parse_colour
from orbayes.ground.labels.features import NO_TAG
from orbayes.ground.labels.legends import Legend
from orbayes.shared.csv_files import heading
from orbayes.shared.errors import LabelError

Columns = dict[str, list]

# In order of preference.
_CLASS_FIELDS = (
    "class",
    "label",
    "class_name",
    "classname",
    "class_id",
    "classid",
    "land_cover",
    "landcover",
)
_COMPANION_FIELDS = (*_CLASS_FIELDS, "id", "code", "value", "name")
_COLOUR_FIELDS = ("colour", "color")
_FRACTION = re.compile(r"(?i)[-+]?(\d*[.,]\d+|\d+(?=e-))(e[-+]?\d+)? ?%?")


def class_field(source: str, columns: Columns, wanted: str | None, reserved: Collection[str]) -> str:
    """The field that is asked for, or has a usual name for a class, or is the only one not `reserved`."""
    if wanted is not None and wanted in columns:
        return wanted
    by_heading = {heading(name): name for name in columns}
    for name in _CLASS_FIELDS if wanted is None else [heading(wanted)]:
        if name in by_heading:
            return by_heading[name]
    others = [name for name in columns if heading(name) not in (*reserved, *_COLOUR_FIELDS)]
    if wanted is None and len(others) == 1:
        return others[0]
    if not others:
        raise LabelError(f"{source} has no field that could hold classes. Add one called 'class'.")
    examples = [f"{name} ({', '.join(_examples(columns[name]))})" for name in others[:20]]
    found = "several fields" if wanted is None else f"no field {wanted!r}"
    raise LabelError(f"{source} has {found}. Choose the class with --field: {'; '.join(examples)}.")


def tag_features(
    source: str, columns: Columns, field: str, none: int | None, legend: Legend
) -> tuple[list[Tag], NDArray[np.intp]]:
    """The classes in a field, and each feature's index among them, or NO_TAG.

    The class `none` means no label. By default that is 0, unless the file names it as a class.
    """
    keys = [None if value == none else value for value in _spelt_alike(columns[field])]
    values = [key for key in dict.fromkeys(keys) if key is not None]
    fractions = [value for value in values if isinstance(value, str) and _FRACTION.fullmatch(value)]
    if 2 * len(fractions) > sum(isinstance(value, str) for value in values):
        raise LabelError(
            f"The field {field!r} of {source} holds measurements, such as the fraction {fractions[0]}, and "
            "each would become a class. Orbayes maps classes, which are whole numbers or names. Sort the "
            "values into a few, such as low and high, or choose another --field."
        )
    if len(values) > MAX_CLASSES_IN_FILE:
        raise LabelError(
            f"The field {field!r} of {source} holds {len(values):,} different values. Choose another --field."
        )

    ids: dict = {}
    names: dict = {}
    colours: dict = {}
    for name in sorted(columns, key=lambda name: heading(name) not in _COMPANION_FIELDS):
        if heading(name) in _COLOUR_FIELDS:
            colours = dict(zip(keys, map(parse_colour, columns[name]), strict=True))
        elif heading(name) in _COMPANION_FIELDS and name != field:
            paired = _one_to_one(keys, _spelt_alike(columns[name]))
            if all(isinstance(value, int) and value != (none or 0) for value in paired.values()):
                ids = ids or paired
            elif all(isinstance(value, str) for value in paired.values()):
                names = names or paired
    tags = []
    for key in values:
        styled = legend.get(key, Tag(key))
        tags.append(Tag(key, ids.get(key), names.get(key, styled.name), colours.get(key) or styled.colour))
    if none is None and any(tag.value == 0 and not is_class_zero(tag) for tag in tags):
        return tag_features(source, columns, field, 0, legend)
    position = {key: index for index, key in enumerate(values)}
    return tags, np.array([NO_TAG if key is None else position[key] for key in keys], dtype=np.intp)


def _spelt_alike(cells: Sequence[object]) -> list[int | str | None]:
    """Cells as classes. Names that differ only in letter case take the commonest spelling."""
    values = [class_value(cell) for cell in cells]
    spellings: dict[str, str] = {}
    for name, _ in Counter(value for value in values if isinstance(value, str)).most_common():
        spellings.setdefault(name.casefold(), name)
    return [spellings[value.casefold()] if isinstance(value, str) else value for value in values]


def _one_to_one(keys: Sequence[object], others: Sequence[object]) -> dict:
    pairs = {(key, other) for key, other in zip(keys, others, strict=True) if key is not None}
    return dict(pairs) if len(pairs) == len(dict(pairs)) == len({other for _, other in pairs}) else {}


def _examples(cells: Sequence[object]) -> list[str]:
    distinct = list(dict.fromkeys(str(cell)[:30] for cell in cells))
    return distinct if len(distinct) <= 3 else [*distinct[:3], f"{len(distinct):,} in all"]
