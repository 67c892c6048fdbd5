"""What a capture is worth: the first rule that matches its shares decides what goes down, and when."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core.calls import NO_DATA
from orbayes.flight.core.calls import UNKNOWN as UNKNOWN_LABEL
from orbayes.flight.core.downlink import Maps
from orbayes.flight.core.patches import Patch
from orbayes.flight.core.product import Product
from orbayes.shared.formats.plan import (
    CHANGE,
    NOVEL,
    UNKNOWN,
    Condition,
    Part,
    Rule,
    Send,
    class_index,
    plain,
    rule_problems,
)

_WINDOW_CELLS = 64  # along each side, where a window is searched for
NO_RULE = Rule("")  # for a capture that matches none
Window = tuple[tuple[int, int], tuple[int, int]]


def default_rules(drifted: float) -> tuple[Rule, ...]:
    """They follow the plan's. A capture whose share of novel pixels is above `drifted` has drifted."""
    some, most = (Condition(NOVEL, ">", drifted), Condition(NOVEL, "<=", 0.4)), (Condition(NOVEL, ">", 0.5),)
    last = Rule("mostly-unknown", most, send=Send.MAP, priority=-1, spectra=16)
    return last, Rule("drifted", some, priority=0.5)


def percent(share: float, bound: float = 0) -> str:
    """With as many digits as it takes to tell it from `bound`."""
    digits = next((n for n in range(1, 9) if round(100 * share, n) != round(100 * bound, n)), 1)
    return f"{share:.{digits}%}"


def share_of(count: int, product: Product) -> float:
    """Of the pixels that have data."""
    return count / max(product.shape[0] * product.shape[1] - product.no_data_count, 1)


def decide(
    rules: Sequence[Rule], product: Product, change: float | None, warn: Callable[[str], None]
) -> tuple[Rule, str]:
    """The first rule that matches, and why. `change` is None if there is no look to compare with."""
    for rule in rules:
        if problems := list(rule_problems(rule, product.classes, product.novel_count is not None)):
            warn(problems[0])
            continue
        if rule.targets and plain(product.target or "") not in map(plain, rule.targets):
            continue
        shares = [_amount(condition, product, change) for condition in rule.when]
        if None in shares and not product.target:
            warn(f"Rule {rule.name} cannot match: change needs a target in the capture's header.")
        elif None in shares and "confidence" not in product.section_bytes:
            warn(f"Rule {rule.name} cannot match: change needs a downlink limit with room for confidence.")
        pairs = list(zip(rule.when, shares, strict=True))
        if all(share is not None and condition.holds(share) for condition, share in pairs):
            reasons = [f"the target is {product.target}"] * bool(rule.targets)
            reasons += [_told(condition, share or 0) for condition, share in pairs]
            return rule, ", ".join(reasons) or "no earlier rule matched"
    return NO_RULE, ""


def product_to_send(rule: Rule, full: bytes, maps: Maps) -> bytes | None:
    if rule.send in (Send.FULL, Send.RAW):
        return full
    if rule.send is not Send.MAP:
        return maps.product(leave_out=["map"]) if rule.send is Send.SUMMARY else None
    # Spectra are sent to be labelled, and that takes a picture.
    return maps.product(rule.spectra, ["confidence", "novelty", *([] if rule.spectra else ["quicklook"])])


def patches_sought(rule: Rule, product: Product, maps: Maps) -> tuple[Patch, ...]:
    """Of the rarest class that a rule asks for, if it tells of them or sends them."""
    if not rule.sought or not (rule.alert or rule.around is not None):
        return ()
    return maps.patches(_label(min(rule.sought, key=lambda subject: _count(subject, product)), product))


def parts_to_send(rule: Rule, product: Product, patches: Sequence[Patch]) -> list[Part]:
    """The raw data that a rule orders. A strip in which all is to be avoided gives none."""
    if rule.send is not Send.RAW:
        return []
    if rule.around is not None:
        windows = windows_around(patches, rule.around, product.shape)
        return [rule.part._replace(rows=rows, columns=columns) for rows, columns in windows]
    edges = sorted({product.shape[0] * index // rule.strips for index in range(rule.strips + 1)})
    if not rule.avoid or product.labels is None:
        return [rule.part._replace(rows=rows) for rows in pairwise(edges)] if rule.strips > 1 else [rule.part]
    is_wanted = np.ones(256, bool)
    is_wanted[NO_DATA] = False
    for subject in rule.avoid:
        is_wanted[_label(subject, product)] = False
    parts = []
    for top, bottom in pairwise(edges):
        if window := best_window(is_wanted[product.labels[top:bottom]]):
            (first, end), columns = window
            parts.append(rule.part._replace(rows=(top + first, top + end), columns=columns))
    return parts


def windows_around(patches: Sequence[Patch], margin: int, shape: tuple[int, int]) -> list[Window]:
    """The patches' boxes with a margin, the best first. Those that overlap are joined."""
    boxes = [np.add([p.rows, p.columns], [-margin, margin]).clip(0, np.c_[list(shape)]) for p in patches]
    while pairs := [(a, b) for a, b in combinations(range(len(boxes)), 2) if _overlap(boxes[a], boxes[b])]:
        both = np.hstack([boxes[pairs[0][0]], boxes.pop(pairs[0][1])])
        boxes[pairs[0][0]] = np.c_[both.min(axis=1), both.max(axis=1)]
    return [((top, bottom), (left, right)) for (top, bottom), (left, right) in map(np.ndarray.tolist, boxes)]


def _overlap(one: NDArray, other: NDArray) -> bool:
    return bool((one[:, 0] < other[:, 1]).all() and (other[:, 0] < one[:, 1]).all())


def best_window(wanted: NDArray[np.bool_]) -> Window | None:
    """The rows and columns in which wanted pixels outnumber the others by most, to a 64th of each side."""
    rows, columns = (np.unique(np.linspace(0, side, _WINDOW_CELLS + 1).astype(int)) for side in wanted.shape)
    strips = np.array([strip.sum(axis=0) for strip in np.split(wanted, rows[1:-1])])
    excess = 2 * np.add.reduceat(strips, columns[:-1], axis=1) - np.outer(np.diff(rows), np.diff(columns))
    sums = np.pad(excess.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    most, window = 0, None
    for top in range(len(rows) - 1):
        from_left = sums[top + 1 :] - sums[top]  # for each bottom edge and right edge
        gains = from_left - np.minimum.accumulate(from_left, axis=1)
        below, right = np.unravel_index(gains.argmax(), gains.shape)
        if gains[below, right] > most:
            most, left = gains[below, right], from_left[below, :right].argmin()
            window = (int(rows[top]), int(rows[top + 1 + below])), (int(columns[left]), int(columns[right]))
    return window


def _told(condition: Condition, amount: float) -> str:
    subject, comparison, bound = condition.subject, condition.comparison, condition.bound
    if condition.in_pixels:
        return f"{subject} {amount:,.0f} {comparison} {bound:,.0f} pixels"
    return f"{subject} {percent(amount, bound)} {comparison} {100 * bound:g}%"


def _amount(condition: Condition, product: Product, change: float | None) -> float | None:
    if plain(condition.subject) == CHANGE:
        return change
    count = _count(condition.subject, product)
    return count if condition.in_pixels else share_of(count, product)


def _count(subject: str, product: Product) -> int:
    if plain(subject) == NOVEL:
        return max(product.unknown_count, product.novel_count or 0)
    return product.unknown_count if plain(subject) == UNKNOWN else product.counts[_label(subject, product)]


def _label(subject: str, product: Product) -> int:
    index = None if plain(subject) == UNKNOWN else class_index(subject, product.classes)
    return UNKNOWN_LABEL if index is None else index
