"""What was last seen of each target, and how much of it has surely changed since."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orbayes.flight.core.product import Product
from orbayes.flight.service.rules import share_of
from orbayes.shared.formats.plan import class_index, plain

_CLOUDIER = 0.1  # a look that hides this much more than another is not remembered beside it
_MOST_COVER = 0.5  # of cloud and unknown pixels. What shows through more is often thin cloud
_COVER = re.compile("cloud|shadow|haze|cirrus")


class Change(NamedTuple):
    share: float
    since: int  # a capture's number


@dataclass(frozen=True)
class Look:
    """The `sure` share of each class by id: its pixels, each counted by its confidence. Cloud has none."""

    number: int
    sure: Mapping[str, float]

    @property
    def hidden(self) -> float:
        """The share that could be any class: unknown pixels, cloud, and the model's doubt."""
        return 1 - sum(self.sure.values())

    def change_since(self, before: "Look") -> float:
        """The least share of the target that has changed class.

        What classes have gained was either hidden before, or has changed. The same follows from their losses.
        """
        gained = sum(max(share - before.sure[key], 0) for key, share in self.sure.items())
        return max(gained - before.hidden, 0)


def compare(look: Look, remembered: Sequence[Look]) -> tuple[Change | None, list[Look]]:
    """The least change since either of the last two clear looks, and the looks to remember now.

    With two, one look that took cloud for ground neither wipes out the memory nor makes the next a change.
    """
    like = [one for one in remembered if one.sure.keys() == look.sure.keys() and one.number < look.number]
    changes = [Change(look.change_since(one), one.number) for one in reversed(like)]
    change = min(changes, default=None, key=lambda one: one.share)
    least_hidden = min(one.hidden for one in (*like, look))
    return change, [one for one in (*like, look) if one.hidden <= least_hidden + _CLOUDIER][-2:]


def look_at(product: Product, number: int, cloud_classes: Sequence[str] | None) -> Look | None:
    """None without a target or a confidence. Under mostly cloud, all is hidden."""
    if not product.target or product.labels is None or product.confidence is None:
        return None
    classes = product.classes
    if cloud_classes is None:
        cloud_classes = [one.name for one in classes if _COVER.search(plain(one.name))]
    clouds = {class_index(name, classes) for name in cloud_classes}
    # Novel pixels that were not marked as unknown may lie in any class.
    sure, unmarked = {}, max((product.novel_count or 0) - product.unknown_count, 0)
    cloudy = sum(product.counts[index] for index in clouds if index is not None)
    if share_of(product.unknown_count + unmarked + cloudy, product) > _MOST_COVER:
        return Look(number, {str(known.id): 0.0 for known in classes})
    for index, (known, count) in enumerate(zip(classes, product.counts, strict=True)):
        confidences = product.confidence[product.labels == index]
        confidences = confidences[np.isfinite(confidences)]  # a coarse map's cell may lack one
        mean = float(confidences.mean()) if confidences.size and index not in clouds else 0.0
        sure[str(known.id)] = round(mean * share_of(max(count - unmarked, 0), product), 6)
    return Look(number, sure)
