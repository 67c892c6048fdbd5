"""What ground and sky can do to a capture's spectra, by which the core tells what they cannot."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import Floats, Screen
from orbayes.ground.model.reference import MOST_FACTORS, Reference
from orbayes.ground.simulation.variations import RIPPLE, smooth_curves
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.projection import band_noise
from orbayes.ground.training.stages.skies import Skies

# How likely it is that a capture as varied as training's has its mix of ground.
_SAME_MIX = {"auto": 0.5, "firm": 0.75, "loose": 0.25, "faint": 0.0}
_UNFORESEEN, _UNFORESEEN_REACH = 0.4, 0.25  # the deviation of such log gains, and see `smooth_curves`


def fit_reference(skies: Skies, bins: Floats, screen: Screen, recipe: Recipe) -> bytes:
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

    hidden, last = screen.layers
    centred = Layer(hidden.weight, hidden(bins[:, used] @ logs.mean(axis=0)))
    return Reference(
        skies.sun,
        skies.exposure,
        _SAME_MIX[recipe.correction],
        zeros=for_all_bands(radiometry.zero),
        floors=for_all_bands(floors),
        means=for_all_bands(np.log(logarithms.levels[used]) + logs.mean(axis=0)),
        scales=for_all_bands(scales * varies),
        bins=bins * for_all_bands(scales),
        loadings=for_all_bands(axes * varies[:, None]),
        variances=variances.clip(0),
        ground=(ground @ axes).T @ (ground @ axes),
        unforeseen=(unforeseen @ axes).T @ (unforeseen @ axes),
        screen=(centred, last),
    ).packed()
