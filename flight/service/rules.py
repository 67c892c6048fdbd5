"""What a capture is worth: the first rule that matches its shares decides what goes down, and when."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core.calls import NO_DATA
from orbayes.flight.core.calls import UNKNOWN as UNKNOWN_LABEL
from orbayes.flight.core.cutting import cut_product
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


@dataclass(frozen=True)
class Decision:
    """`rule` is None if the defaults send all. `warnings` are about rules that could not be tried."""

    rule: Rule | None
    reason: str
    warnings: tuple[str, ...]


def default_rules(drifted: float) -> tuple[Rule, ...]:
    """They follow the plan's. A capture whose share of novel pixels is above `drifted` has drifted."""
    some, most = (Condition(NOVEL, ">", drifted), Condition(NOVEL, "<=", 0.4)), (Condition(NOVEL, ">", 0.5),)
    return Rule("mostly-unknown", most, send=Send.MAP, priority=-1, spectra=16), Rule(
        "drifted", some, priority=0.5
    )


def percent(share: float, bound: float = 0) -> str:
    """With as many digits as it takes to tell it from `bound`."""
    digits = next((n for n in range(1, 9) if round(100 * share, n) != round(100 * bound, n)), 1)
    return f"{share:.{digits}%}"


def share_of(count: int, product: Product) -> float:
    """Of the pixels that have data."""
    return count / max(product.shape[0] * product.shape[1] - product.no_data_count, 1)


def decide(rules: Sequence[Rule], product: Product, change: float | None) -> Decision:
    """`change` is None if the capture's target has no earlier look that it can be compared with."""
    warnings: list[str] = []
    for rule in rules:
        if problems := list(rule_problems(rule, product.classes, product.novel_count is not None)):
            warnings += problems[:1]
            continue
        if rule.targets and plain(product.target or "") not in map(plain, rule.targets):
            continue
        shares = [_share(condition.subject, product, change) for condition in rule.when]
        if None in shares and (lack := _lack_for_change(product)):
            warnings.append(f"Rule {rule.name} cannot match: change needs {lack}.")
        pairs = list(zip(rule.when, shares, strict=True))
        if all(share is not None and condition.holds(share) for condition, share in pairs):
            reasons = [f"the target is {product.target}"] * bool(rule.targets)
            reasons += [_told(condition, share or 0) for condition, share in pairs]
            return Decision(rule, ", ".join(reasons) or "no earlier rule matched", tuple(warnings))
    return Decision(None, "", tuple(warnings))


def product_to_send(rule: Rule | None, content: bytes) -> bytes | None:
    if rule is None or rule.send in (Send.FULL, Send.RAW):
        return content
    if rule.send is Send.NOTHING:
        return None
    return cut_product(content, keep_map=rule.send is Send.MAP, spectra=rule.spectra)


def parts_to_send(rule: Rule | None, product: Product) -> list[Part]:
    """The raw data that a rule orders. A strip in which all is to be avoided gives none."""
    if rule is None or rule.send is not Send.RAW:
        return []
    edges = sorted({product.shape[0] * index // rule.strips for index in range(rule.strips + 1)})
    if not rule.avoid or product.labels is None:
        return [rule.part._replace(rows=rows) for rows in pairwise(edges)] if rule.strips > 1 else [rule.part]
    is_wanted = np.ones(256, bool)
    is_wanted[NO_DATA] = False
    for subject in rule.avoid:
        is_wanted[UNKNOWN_LABEL if plain(subject) == UNKNOWN else class_index(subject, product.classes)] = 0
    parts = []
    for top, bottom in pairwise(edges):
        if window := best_window(is_wanted[product.labels[top:bottom]]):
            (first, end), columns = window
            parts.append(rule.part._replace(rows=(top + first, top + end), columns=columns))
    return parts


def best_window(wanted: NDArray[np.bool_]) -> tuple[tuple[int, int], tuple[int, int]] | None:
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


def _told(condition: Condition, share: float) -> str:
    subject, comparison, bound = astuple(condition)
    return f"{subject} {percent(share, bound)} {comparison} {100 * bound:g}%"


def _share(subject: str, product: Product, change: float | None) -> float | None:
    if plain(subject) == CHANGE:
        return change
    if plain(subject) == NOVEL:
        return share_of(max(product.unknown_count, product.novel_count or 0), product)
    index = None if plain(subject) == UNKNOWN else class_index(subject, product.classes)
    return share_of(product.unknown_count if index is None else product.counts[index], product)


def _lack_for_change(product: Product) -> str | None:
    if not product.target:
        return "a target in the capture's header"
    return None if "confidence" in product.section_bytes else "a downlink limit with room for confidence"
