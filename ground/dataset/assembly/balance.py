"""Which classes can be trained, how they are weighted, and what to say of the small ones."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.dataset.assembly.tile_reading import Patch
from orbayes.ground.dataset.training_set import Tile, count_labels
from orbayes.ground.labels.class_names import find_class
from orbayes.shared.errors import LabelError, OrbayesError
from orbayes.shared.formats.description import MAX_CLASSES, LandClass

_FEW_PIXELS = 10
_UNBALANCED_RATIO = 50


def trainable_classes(classes: Sequence[LandClass], patches: Sequence[Patch], ledger: Ledger) -> list[int]:
    """The indices of the classes that have training pixels. Others lose their labels."""
    counts = np.sum([ledger.count(patch.training) for patch in patches], axis=0)
    stays = counts > 0
    for patch in patches:
        orphans = ~np.append(stays, True)[patch.validation]
        ledger.erase("validation pixels of a class without training pixels", patch.validation, orphans)
    if stays.sum() < 2:
        found = f"Only {classes[counts.argmax()].name!r} has" if counts.any() else "No class has"
        lost = f" Lost: {ledger.explain()}." if ledger.by_reason else ""
        cure = "Add labels" if lost else "Add labels or, if 0 is a class, pass --unlabelled -1"
        raise LabelError(f"{found} usable training pixels, and a model needs two classes.{lost} {cure}.")
    if stays.sum() > MAX_CLASSES:
        raise LabelError(
            f"The labels have {stays.sum():,} classes, and the limit is {MAX_CLASSES}. "
            "Check --field, or join some with --merge."
        )
    for index in np.flatnonzero(~stays).tolist():
        reason = ledger.explain(index) or "its labels are too small for the scene's pixels"
        name = classes[index].name
        ledger.warnings.append(f"The class {name!r} has no usable pixels and is left out: {reason}.")
    return np.flatnonzero(stays).tolist()


def class_warnings(classes: Sequence[LandClass], tiles: Sequence[Tile]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for land in classes:
        letters = re.sub(r"[\s._-]|s\W*$", "", unicodedata.normalize("NFKC", land.name).casefold())
        alike.setdefault(str(land.id) if re.search(r"\d", letters) else letters, []).append(repr(land.name))
    warnings = [
        f"The classes {' and '.join(names)} are named alike. If they are one, correct that or use --merge."
        for names in alike.values()
        if len(names) > 1
    ]
    training, validation = count_labels(tiles, len(classes))

    def named(which: np.ndarray) -> str:
        return ", ".join(repr(classes[index].name) for index in np.flatnonzero(which).tolist())

    if (training < _FEW_PIXELS).any():
        warnings.append(
            f"Fewer than {_FEW_PIXELS} training pixels, so expect to miss: {named(training < _FEW_PIXELS)}."
        )
    if training.max() > _UNBALANCED_RATIO * training.min():
        largest, smallest = classes[int(training.argmax())], classes[int(training.argmin())]
        warnings.append(
            f"The classes are unbalanced: {largest.name!r} has {training.max():,} "
            f"training pixels and {smallest.name!r} {training.min():,}. "
            'If rare classes matter as much, set weights = "balanced" under [classes] in a recipe.'
        )
    if not validation.any():
        warnings.append("No label is left for validation, so accuracy and calibration go unchecked.")
    elif not validation.all():
        warnings.append(f"No validation pixels, so accuracy is unknown, for: {named(validation == 0)}.")
    return warnings


def class_weights(
    weights: Mapping[str, float] | str | None,
    found: Sequence[LandClass],
    trained: Sequence[LandClass],
    tiles: Sequence[Tile],
) -> tuple[float, ...] | None:
    """A weight for each of the `trained` classes. Any of those `found` in the labels may be named."""
    if not weights:
        return None
    if weights == "balanced":
        counts = count_labels(tiles, len(trained))[0]
        return tuple(float(counts.mean() / count) for count in counts)
    if isinstance(weights, str):
        raise OrbayesError(
            f'The class weights are {weights!r}. Write "balanced", or a weight for each class.'
        )
    by_id = {}
    for name, weight in weights.items():
        if not (math.isfinite(weight) and weight > 0):
            raise OrbayesError(
                f"The weight of {name!r} is {weight}. Give more than 0, or merge it into 'none'."
            )
        by_id[found[find_class(name, found, "weight")].id] = float(weight)
    return tuple(by_id.get(land.id, 1.0) for land in trained)
