"""Pixels in other company than their own scene gives them.

A network that only ever sees a field beside its usual neighbours learns those neighbours, and fails where
cloud hides them or one crop fills the capture.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from orbayes.ground.model.network import Floats, with_context

_IN_GAPS, _AMONG_THEIR_OWN = 0.25, 0.6  # examples, as shares of the patch's pixels
_GROUPS, _GAP_SIZE = 4, 3.0  # the second in pixels
_NEIGHBOURING_FIELDS = 3


def in_other_company(
    projected: Floats, answers: Floats, radii: tuple[int, ...], random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Features and answers of pixels in a gap in cloud, and of pixels among other fields of their class.

    `projected` and the probabilities `answers` are a patch's, with NaN where there is no data.
    """
    valid, size = np.isfinite(projected[..., 0]), projected.shape[-1]
    classes = np.nan_to_num(answers).argmax(axis=-1)
    gaps = gaussian_filter(random.random((_GROUPS, *valid.shape)), (0, _GAP_SIZE, _GAP_SIZE)).argmax(axis=0)
    chosen = valid & (random.random(valid.shape) < _IN_GAPS)
    parts = [(_within(gaps, projected, radii)[chosen], answers[chosen])]

    alike = _within(random.permutation(answers.shape[-1])[classes] % (2 * _GROUPS), projected, radii)
    present, counts = np.unique(classes[valid], return_counts=True)
    shares = _AMONG_THEIR_OWN * valid.sum() * np.sqrt(counts) / np.sqrt(counts).sum()
    for each, count in zip(present, shares.round().astype(int), strict=True):
        own, wanted = alike[valid & (classes == each)], answers[valid & (classes == each)]
        sureness = wanted[:, each].astype(float) ** 4
        drawn = random.choice(len(own), (count, _NEIGHBOURING_FIELDS), p=sureness / sureness.sum())
        contexts = np.einsum(
            "nk,nkf->nf", random.dirichlet(np.ones(drawn.shape[1]), count), own[drawn, size:]
        )
        parts.append((np.hstack([own[drawn[:, 0], :size], contexts]), wanted[drawn[:, 0]]))
    features, targets = (np.concatenate(column, dtype=np.float32) for column in zip(*parts, strict=True))
    return features, targets


def _within(groups: NDArray[np.integer], projected: Floats, radii: tuple[int, ...]) -> Floats:
    """Each pixel with the context of its own group."""
    features = np.empty((*groups.shape, projected.shape[-1] * (1 + len(radii))), np.float32)
    for members in (groups == each for each in np.unique(groups)):
        features[members] = with_context(np.where(members[..., None], projected, np.nan), radii)[members]
    return features
