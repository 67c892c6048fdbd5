"""What ground and sky can do to a capture's spectra, by which the core tells what they cannot."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import randomized_svd

from orbayes.ground.model.network import MOST_FACTORS, Floats, Screen
from orbayes.ground.model.sections import array
from orbayes.ground.simulation.variations import RIPPLE, smooth_curves
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.projection import band_noise
from orbayes.ground.training.stages.skies import Skies

# How likely it is that a capture as varied as training's has its mix of ground.
_SAME_MIX = {"auto": 0.5, "firm": 0.75, "loose": 0.25, "faint": 0.0}
_UNFORESEEN, _UNFORESEEN_REACH = 0.4, 0.25  # the deviation of such log gains, and see `smooth_curves`
_LOADING_STEP = 1 / 16384


def fit_reference(skies: Skies, bins: Floats, screen: Screen, recipe: Recipe) -> bytes:
    """The section ``refe`` of docs/formats/model-image.md, which says what each part means."""
    random, used, logarithms = np.random.default_rng(recipe.seed), skies.used, skies.logarithms
    radiometry, logs = skies.variations.radiometry, logarithms(skies.spectra)
    # A capture's statistics are those of its pixels that pass the screen.
    passes = screen.odds(logs @ bins.T) <= 0
    logs = (logs[passes] if passes.mean() > 0.05 else logs)[:, used].astype(np.float64)
    ground, sky = logs - logs.mean(axis=0), skies.changes(random)[:, used].astype(np.float64)
    floors = radiometry.zero - logarithms.centres[used]
    curves = smooth_curves(radiometry, 500, random, _UNFORESEEN_REACH) + random.standard_normal((500, 1))
    unforeseen = _UNFORESEEN * curves * (1 - floors / logarithms.levels[used]).clip(0)
    # The core takes a band without variety for dead, so one that is mostly one value is left alone.
    varies = np.ptp(np.quantile(logs, (0.25, 0.75), axis=0), axis=0) > 0
    # Dark and absorbed bands get a wider scale, so that their noise does not pass for ripple.
    scales = 2 * np.hypot(band_noise(logs), band_noise(sky).clip(RIPPLE))
    ground, sky, unforeseen = (
        each * varies / scales / np.sqrt(len(each)) for each in (ground, sky, unforeseen)
    )

    count = len(scales) if len(scales) <= MOST_FACTORS else min(MOST_FACTORS, len(scales) // 2)
    axes = randomized_svd(np.vstack([ground, sky, unforeseen / 3]), count, random_state=0)[2].T
    both = np.vstack([ground, sky]) @ axes
    variances, turn = np.linalg.eigh(both.T @ both)
    axes = axes @ turn

    def for_all_bands(values: Floats) -> Floats:
        padded = np.zeros((len(used), *values.shape[1:]))
        padded[used] = values
        return padded

    (hidden, last), means = screen.layers, logs.mean(axis=0)
    gate = np.append(
        np.column_stack([hidden.weight, hidden(bins[:, used] @ means), last.weight[0]]), last.bias
    )
    signals = np.column_stack(
        [radiometry.zero, floors, np.log(logarithms.levels[used]) + means, scales * varies]
    )
    shares = bins * for_all_bands(scales)
    bands = np.column_stack([for_all_bands(signals), shares.sum(axis=0)]).astype("<f4").view("<u4")
    covariances = [((each @ axes).T @ (each @ axes))[np.tril_indices(count)] for each in (ground, unforeseen)]
    parts: list[tuple[ArrayLike, str]] = [
        ((0, count, len(bins), len(hidden.bias)), "u1"),
        ((skies.sun, skies.exposure, _SAME_MIX[recipe.correction]), "<f4"),
        (np.column_stack([bands, shares.argmax(axis=0)]), "<u4"),
        (np.rint(for_all_bands(axes * varies[:, None]) / _LOADING_STEP), "<i2"),
        (np.concatenate([variances.clip(0), *covariances, gate]), "<f4"),
    ]
    return b"".join(array(*part) for part in parts)
