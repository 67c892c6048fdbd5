"""A map's labels as the ids of the truth."""

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Model


def class_ids(model: Model) -> NDArray:
    """The id for each label of a map: 0 for unknown and no data."""
    ids = np.zeros(256, int)
    ids[: len(model.description.classes)] = [each.id for each in model.description.classes]
    return ids
