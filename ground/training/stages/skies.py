"""Training under simulated skies, so that the flown networks bear them pixel by pixel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orbayes.ground.bayes.fitting import Augment, as_tensor
from orbayes.ground.dataset.training_set import Tile, TrainingSet
from orbayes.ground.model.network import LEVEL_RANGE, FlightNetwork, Floats, Logarithms
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.variations import Variations
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.patches import sample_spectra
from orbayes.ground.training.stages.projection import band_noise

_AS_IT_IS = 0.5  # of the examples keep the light of their own capture


@dataclass(frozen=True)
class Skies:
    """The variations of the `used` bands, and the logarithms in which most of them are sums.

    `sun` and `exposure` are those that captures are brought to, or 0. `spectra` is a sample of training's.
    """

    used: NDArray[np.bool_]
    variations: Variations
    logarithms: Logarithms
    spectra: Floats
    sun: float
    exposure: float
    class_names: frozenset[str] = frozenset()  # in lower case

    def varied(self, values: Floats, which: NDArray[np.intp] | int) -> Floats:
        """As `Variations.applied`, for all the bands of a model."""
        return self._among_all(self.variations.applied(values[..., self.used], which), values)

    def intruders(self, spectra: Floats, random: np.random.Generator) -> dict[str, Floats]:
        made = self.variations.intruders(spectra[:, self.used], random)
        return {name: self._among_all(each, spectra) for name, each in made.items()}

    def changes(self, random: np.random.Generator) -> Floats:
        """What random variations add to the logarithms of `spectra`."""
        varied = self.varied(self.spectra, self.variations.draw(len(self.spectra), random))
        return self.logarithms(varied) - self.logarithms(self.spectra)

    def _among_all(self, used: Floats, values: Floats) -> Floats:
        whole = values.copy()
        whole[..., self.used] = used
        return whole


def choose_skies(training_set: TrainingSet, recipe: Recipe) -> tuple[TrainingSet, Skies | None]:
    """The training set under one sun and exposure, and its skies. Values that are not light have none."""
    bands, tiles = training_set.description.bands, training_set.tiles
    used = np.array([band.used for band in bands])
    spectra = sample_spectra(tiles, recipe.seed)[:, used].astype(np.float64)
    gains, offsets = np.array([(band.gain, band.offset) for band in bands])[used].T
    physical = spectra * gains + offsets
    is_positive = np.quantile(physical, 0.05, axis=0) > -np.abs(physical.mean(axis=0)) / 2
    if recipe.correction == "none" or (is_positive & (gains > 0)).mean() < 0.75:
        return training_set, None

    is_counts = any(tile.exposure_time for tile in tiles) and (gains == 1).all() and spectra.max() > 2
    used_bands = [band for band in bands if band.used]
    radiometry = training_set.radiometry or Radiometry.of(
        spectra, used_bands, training_set.sun_elevation, is_counts=bool(is_counts)
    )
    sun = _sine(radiometry.sky.sun_elevation) if radiometry.quantity == "radiance" else 0
    exposure = float(np.mean([tile.exposure_time for tile in tiles if sun and tile.exposure_time] or 0))
    if sun and len({(tile.sun_elevation, tile.exposure_time) for tile in tiles}) > 1:
        has_units = (gains != 1).any()  # which no exposure changes
        tiles = tuple(_brought_to(tile, sun, exposure * (not has_units), radiometry, used) for tile in tiles)
        spectra = sample_spectra(tiles, recipe.seed)[:, used].astype(np.float64)

    signals = spectra - radiometry.zero
    floors = radiometry.floors() + 3 * band_noise(spectra) - np.quantile(signals, 0.001, axis=0).clip(max=0)
    centres, levels = -np.ones(len(used)), np.ones(len(used))
    centres[used] = radiometry.zero - floors
    levels[used] = np.exp(np.log(np.maximum(signals + floors, floors / 4)).mean(axis=0))
    variations = Variations.of(radiometry, bool(exposure), np.random.default_rng(recipe.seed))
    if training_set.has_many_skies:
        variations = replace(variations, gains=variations.camera, offsets=0 * variations.offsets)
    logarithms = Logarithms(centres.astype(np.float32), levels.astype(np.float32))
    names = frozenset(land.name.casefold() for land in training_set.description.classes)
    skies = Skies(used, variations, logarithms, sample_spectra(tiles, recipe.seed), sun, exposure, names)
    return replace(training_set, tiles=tiles), skies


def _sine(degrees: Any) -> float:
    return float(np.sin(np.radians(degrees)))


def _brought_to(
    tile: Tile, sun: float, exposure: float, radiometry: Radiometry, used: NDArray[np.bool_]
) -> Tile:
    light = _sine(tile.sun_elevation) / sun if (tile.sun_elevation or 0) > 0 else 1
    light *= tile.exposure_time / exposure if tile.exposure_time and exposure else 1
    cube = tile.cube.copy()
    cube[..., used] = radiometry.zero + (cube[..., used] - radiometry.zero) / light
    return replace(tile, cube=cube)


def under_skies(skies: Skies, extractor: FlightNetwork) -> Augment:
    """Puts each example under a variation of its own.

    Features hold nearly all of a spectrum, so they are turned back into one. Only what the variation adds
    to that is added to them, which leaves the rest as it was.
    """
    assert extractor.projection
    variations, weight = skies.variations, extractor.projection.weight[:, skies.used]
    logs, features = skies.logarithms(skies.spectra), extractor.project(skies.spectra)
    back = np.linalg.lstsq(np.c_[features, np.ones(len(features))], logs[:, skies.used], rcond=None)[0]
    levels = skies.logarithms.levels[skies.used]
    floors = (variations.radiometry.zero - skies.logarithms.centres[skies.used]) / levels
    before, after, steepness = variations.neighbours()
    # In shares of the levels, and with the floors in the offsets.
    offsets = variations.offsets / levels + floors * (1 - variations.gains)
    rising, falling = levels[after] * steepness / levels, -levels[before] * steepness / levels
    slope_weights = [rising, falling, -rising * floors[after] - falling * floors[before]]
    arrays = (back, weight.T, variations.gains, offsets, variations.shifts, np.array(slope_weights))
    on_device: dict[torch.device, list[Tensor]] = {}

    def augment(inputs: Tensor, generator: torch.Generator) -> Tensor:
        where: dict[str, Any] = {"generator": generator, "device": inputs.device}
        if inputs.device not in on_device:
            tensors = [*map(as_tensor, arrays), torch.tensor(after), torch.tensor(before)]
            on_device[inputs.device] = [each.to(inputs.device) for each in tensors]
        back, forth, gains, offsets, shifts, slope, *ends = on_device[inputs.device]
        parts = inputs.view(len(inputs), -1, len(weight))
        which = torch.randint(len(gains), inputs.shape[:1], **where)
        logs = (parts @ back[:-1] + back[-1]).clamp_(-np.log(LEVEL_RANGE), np.log(LEVEL_RANGE))
        light = logs.exp()
        widest = light[:, -1]
        moved = shifts[which, None] * (
            widest[:, ends[0]] * slope[0] + widest[:, ends[1]] * slope[1] + slope[2]
        )
        gain = gains[which]
        light = torch.addcmul((offsets[which] + gain * moved)[:, None], light, gain[:, None])
        change = light.clamp_(1 / LEVEL_RANGE, LEVEL_RANGE).log_().sub_(logs) @ forth
        return (parts + change * (torch.rand(len(inputs), 1, 1, **where) > _AS_IT_IS)).flatten(1)

    return augment


def varied_features(skies: Skies | None, extractor: FlightNetwork, features: Floats, seed: int) -> Floats:
    """Features as the flown networks learn them."""
    if skies is None:
        return features
    augment, generator = under_skies(skies, extractor), torch.Generator().manual_seed(seed)
    return torch.cat([augment(batch, generator) for batch in as_tensor(features).split(4096)]).numpy()
