"""Map colours: as files write them, and for classes that come without."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.formats.description import MAX_CLASSES, LandClass

# How the words of a name begin, and the shades that maps give such a class. The first match counts.
_CONVENTIONS = {
    r"water|lake|river|sea\b|ocean": ("#2166ac", "#67a9cf"),
    "shrub|scrub|bush": ("#a6a02c",),
    "forest|tree|wood": ("#1b6b2f", "#4f9d69"),
    "grass|herb|meadow|pasture|vegetation": ("#8fd14f", "#c7e9a0"),
    "crop|agri|arable": ("#f2c230", "#f7e08a"),
    "urban|developed|built|roof|impervious": ("#d7301f", "#fc8d7a"),
    "road|pave|asphalt": ("#6e6e6e",),
    "soil|sand|sediment|bare|rock": ("#a6761d", "#dfc27d"),
    r"snow|ice\b|glacier": ("#8fe3f0",),
    "shadow": ("#4d4d66",),
    "cloud": ("#b8b8b8",),
    r"land\b|ground": ("#8c9a3c", "#a6761d"),
}
_PALETTE = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf"),
    *("#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#393b79", "#dbdb8d", "#00441b"),
)
_SPARE = tuple(
    "#" + "".join(parts) for parts in product(("11", "33", "55", "77", "99", "bb", "dd"), repeat=3)
)
_APART, _WELL_APART = 25, 35  # in CIELAB, where 2 is just noticeable
_TO_XYZ = np.array(
    [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]
)  # white is 1


def coloured(classes: Sequence[LandClass]) -> tuple[LandClass, ...]:
    """The classes, each with a colour that stands apart from the others: a conventional one if it can."""
    colours = [land.colour for land in classes]

    def gaps(candidates: Sequence[str]) -> NDArray:
        taken = _lab(("#000000", "#ffffff", *filter(None, colours)))  # unknown pixels, and the page
        return np.linalg.norm(_lab(candidates)[:, None] - taken, axis=-1).min(axis=1)

    for index, land in enumerate(classes):
        named = (own for words, own in _CONVENTIONS.items() if re.search(rf"\b({words})", land.name.lower()))
        colours[index] = land.colour or next((each for each in next(named, ()) if gaps([each]) >= _APART), "")
    for index in (index for index, colour in enumerate(colours) if not colour):
        if index >= MAX_CLASSES:  # most of so many are merged away
            colours[index] = f"#{index * 10_368_889 % 2**24:06x}"
            continue
        clear = np.flatnonzero(gaps(_PALETTE) >= _WELL_APART)
        colours[index] = _PALETTE[clear[0]] if clear.size else _SPARE[gaps(_SPARE).argmax()]
    return tuple(replace(land, colour=colour) for land, colour in zip(classes, colours, strict=True))


def _lab(colours: Sequence[str]) -> NDArray:
    """From sRGB to CIELAB, in which distances are about those that the eye sees."""
    parts = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255
    light = np.where(parts > 0.04045, ((parts + 0.055) / 1.055) ** 2.4, parts / 12.92) @ _TO_XYZ.T
    x, y, z = np.where(light > 0.008856, np.cbrt(light), 7.787 * light + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def hex_colour(parts: Sequence[int]) -> str:
    return "#" + "".join(f"{part:02x}" for part in parts[:3])


def parse_colour(text: object) -> str | None:
    """``#rrggbb`` from that form, with or without ``#``, or from ``red,green,blue`` as QGIS writes it."""
    if found := re.fullmatch(r"#?([0-9a-f]{6})", str(text).strip().lower()):
        return f"#{found[1]}"
    found = re.match(r"\s*(\d{1,3}), *(\d{1,3}), *(\d{1,3})\b", str(text))
    return hex_colour([min(int(part), 255) for part in found.groups()]) if found else None
