"""Pixels in other company than their own scene gives them.

A network that only ever sees a field beside its usual neighbours learns those neighbours, and fails where
cloud hides them or one crop fills the capture.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from orbayes.ground.model.network import Floats, with_context

_GROUPS, _GAP_SIZE = 4, 3.0  # the second in pixels


def in_other_company(
    projected: Floats, answers: Floats, radii: tuple[int, ...], random: np.random.Generator
) -> Floats:
    """Features whose context is a gap in cloud or, for half of the pixels, mostly their own class.

    `projected` and the probabilities `answers` are a patch's, with NaN where a pixel is not to count.
    """
    classes = np.nan_to_num(answers).argmax(axis=-1)
    gaps = gaussian_filter(random.random((_GROUPS, *classes.shape)), (0, _GAP_SIZE, _GAP_SIZE)).argmax(axis=0)
    in_gaps = _within(gaps, projected, radii)
    alike = _within(random.permutation(answers.shape[-1])[classes] % (2 * _GROUPS), projected, radii)
    size = projected.shape[-1]
    for each in np.unique(classes):  # other fields of the class may be near, too
        if len(own := projected[(classes == each) & np.isfinite(projected[..., 0])]):
            drawn = random.uniform(-1, 1, (int((classes == each).sum()), 1)).clip(0)
            alike[classes == each, size:] += drawn * (
                np.tile(own.mean(axis=0), len(radii)) - alike[classes == each, size:]
            )
    return np.where(random.random((*classes.shape, 1)) < 0.5, in_gaps, alike)


def _within(groups: np.ndarray, projected: Floats, radii: tuple[int, ...]) -> Floats:
    """Each pixel with the context of its own group."""
    features = np.empty((*groups.shape, projected.shape[-1] * (1 + len(radii))), np.float32)
    for members in (groups == each for each in np.unique(groups)):
        features[members] = with_context(np.where(members[..., None], projected, np.nan), radii)[members]
    return features
