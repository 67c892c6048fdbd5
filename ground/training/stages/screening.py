"""The screen, which tells the ground that a model knows from cloud, shadow, and water, snow or desert.

It sees only a few broad bins of the spectrum. Finer detail would tell simulated cloud from real ground by
the faults of the simulation, and real cloud lacks those.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.designs import teach
from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.model.network import MOST_BINS, Floats, Screen
from orbayes.ground.simulation.atmosphere import light_of
from orbayes.ground.simulation.spectrum import centres_of, responses
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.skies import Skies

MOST_UNITS = 24
_BROAD_BINS = 8
_EXAMPLES, _KEPT, _STEPS = 4000, 3000, 1600
_ALIKE = 0.08  # the root mean square of the gaps between two pixels' logarithms, within which they may be one
_TAUGHT_REACH = 2 * _ALIKE  # a few labels show less of a class than its scenes do
_BENEFIT_OF_DOUBT = 2.0  # what known ground weighs, against the rest


@dataclass(frozen=True)
class _Kind:
    """Of intruder. Pixels within `reach` of it are like it, and it is no intruder to a model if more than
    `owned_from` of some class is."""

    share: float
    owned_from: float
    reach: float = _ALIKE


# Any class has some shade, and many have something as white as cloud. Dark water varies much in logarithms,
# and looks the same in shadow.
_KINDS = {
    "cloud": _Kind(1, owned_from=0.75),
    "shadow": _Kind(1 / 3, owned_from=1, reach=3 * _ALIKE),
    "water": _Kind(1 / 3, owned_from=0.1, reach=2 * _ALIKE),
    "snow": _Kind(1 / 6, owned_from=0.1),
    "desert": _Kind(1 / 6, owned_from=0.1),
    "other": _Kind(1 / 2, owned_from=1, reach=4 * _ALIKE),
}


def choose_bins(skies: Skies, bands: NDArray[np.intp], components: int) -> Floats:
    """(bins, bands) means: of each band alone if they are few, or of runs of those that the air lets pass."""
    bins = np.zeros((len(bands), len(skies.used)))
    bins[np.arange(len(bands)), bands] = 1
    if len(bands) <= min(components, MOST_BINS):
        return bins
    radiometry, among_used = skies.variations.radiometry, np.cumsum(skies.used)[bands] - 1
    clearness = light_of(radiometry.sky, responses(radiometry.bands)).gain[0, among_used] ** 4 + 1e-9
    places = centres_of(radiometry.bands)[among_used]
    order = np.argsort(places)
    count = min(_BROAD_BINS, max(components // 2, 1))
    # Spectra change faster in the visible, so its bins are narrower.
    widths = (np.gradient(places[order]).clip(1e-3, 30) * clearness[order] ** 0.25) / places[order] ** 1.5
    members = (count * (widths.cumsum() - widths / 2) / widths.sum()).astype(int)
    bins = np.array(
        [clearness[order][members == each] @ bins[order][members == each] for each in np.unique(members)]
    )
    return bins / bins.sum(axis=1, keepdims=True)


def fit_screen(
    skies: Skies,
    bins: Floats,
    projection: Layer,
    labelled: Floats,
    classes: NDArray[np.integer],
    units: int,
    recipe: Recipe,
) -> Screen:
    """From labelled spectra and those of the scenes at large, against what the simulator says may intrude."""
    random = np.random.default_rng(recipe.seed)

    def coarse(spectra: Floats) -> Floats:
        return skies.logarithms(spectra) @ bins.T

    def under_any_sky(spectra: Floats) -> Floats:
        varied = skies.varied(spectra, skies.variations.draw(len(spectra), random, clear=True))
        return coarse(np.where(random.random((len(spectra), 1)) < 0.25, spectra, varied))

    chances = 1 / np.sqrt(np.bincount(classes)[classes])  # rare classes count for more
    drawn = random.choice(len(classes), _EXAMPLES, p=chances / chances.sum())
    known, elsewhere = under_any_sky(labelled[drawn]), under_any_sky(random.choice(skies.spectra, _EXAMPLES))
    made = {
        name: coarse(each)
        for name, each in skies.intruders(random.choice(labelled, _EXAMPLES), random).items()
    }
    made = {name: each[: int(_EXAMPLES * _KINDS[name].share)] for name, each in made.items()}
    for name, kind in _KINDS.items():
        typical = made[name]
        if name == "cloud":  # thin cloud is like any ground
            typical = typical[typical.mean(axis=1) > np.quantile(typical.mean(axis=1), 2 / 3)]
        is_like = _gaps(coarse(labelled[drawn]), typical) < kind.reach
        is_named = {"desert": "land"}.get(name, name) in skies.class_names - {"other"}
        if (
            is_named
            or (np.bincount(classes[drawn], is_like) > kind.owned_from * np.bincount(classes[drawn])).any()
        ):
            known = np.vstack([known, made.pop(name)])
    strange = np.concatenate([each[_gaps(each, known) > _KINDS[name].reach] for name, each in made.items()])
    strange += _ALIKE / 2 * random.standard_normal(strange.shape)
    # The scenes may have cloud and sea of their own.
    known = np.vstack([known, elsewhere[_gaps(elsewhere, known) < 2 * _gaps(elsewhere, strange)]])
    reading = np.linalg.lstsq(projection.weight.T.astype(float), bins.T, rcond=None)[0].T
    examples = np.vstack([known, strange]).astype(np.float32)
    screen = Screen(Layer(reading, -reading @ projection.bias), (), examples)
    return _fitted(screen, np.arange(len(examples)) >= len(known), units, recipe)


def taught(screen: Screen, features: Floats, recipe: Recipe) -> Screen:
    """A screen that also passes pixels with these projected features, and what lies near them."""
    if not screen.rejects(features).any():
        return screen
    random = np.random.default_rng(recipe.seed)
    new = random.choice(screen.coarse(features), len(screen.examples) // 4)
    new += _TAUGHT_REACH * (random.standard_normal((len(new), 1)) + random.standard_normal(new.shape) / 2)
    rejected = screen.odds(screen.examples) > 0
    kept = ~rejected | (_gaps(screen.examples, new) > _TAUGHT_REACH)
    wider = replace(screen, examples=np.vstack([screen.examples[kept], new]).astype(np.float32))
    return _fitted(wider, np.r_[rejected[kept], np.zeros(len(new), bool)], len(screen.layers[0].bias), recipe)


def _gaps(points: Floats, others: Floats) -> Floats:
    if not len(others):
        return np.full(len(points), np.inf)
    return KDTree(others).query(points)[0] / np.sqrt(points.shape[1])


def _fitted(screen: Screen, is_strange: NDArray[np.bool_], units: int, recipe: Recipe) -> Screen:
    """With layers, and as many of its examples as an update needs."""
    mean = screen.examples.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(screen.examples.T)))
    whitening = axes / np.sqrt(variances + _ALIKE**2)
    weights = np.where(is_strange, 1 / max(is_strange.sum(), 1), _BENEFIT_OF_DOUBT / (~is_strange).sum())
    examples = Examples((screen.examples - mean) @ whitening, is_strange.astype(int), weights)
    schedule = Schedule(
        round(_STEPS * min(recipe.effort, 1) ** 0.5), learning_rate=0.02, input_noise=0.05, seed=recipe.seed
    )
    hidden, last = teach(Design("deterministic", hidden=(units,)), examples, schedule, 2).mean_layers()
    weight = hidden.weight @ whitening.T
    layers = (
        Layer(weight, hidden.bias - weight @ mean),
        Layer(np.diff(last.weight, axis=0), np.diff(last.bias)),
    )
    return Screen(
        screen.coarse, layers, np.random.default_rng(recipe.seed).permutation(screen.examples)[:_KEPT]
    )
