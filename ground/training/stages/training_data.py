"""What every stage is given."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.bayes.choices import Schedule
from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.dataset.training_set import Tile, TrainingSet
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.training.budget import Budget
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.patches import (
    Validation,
    cut_patches,
    find_validation,
    is_table,
    labelled_features,
    with_all_labels,
)
from orbayes.ground.training.stages.skies import Skies, choose_skies, varied_features
from orbayes.ground.training.stages.targets import find_targets, implanted
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Description

_VARIED_EXAMPLES, _MOST_COPIES = 8000, 6
_FEWEST_KNOWN_PIXELS = 50  # to show the tail from which the novelty thresholds are read


@dataclass(frozen=True)
class Regularisation:
    """What keeps a network from learning its few labels by heart."""

    input_noise: float
    weight_decay: float


FAINT = Regularisation(input_noise=0.05, weight_decay=0.0)
NOISY = Regularisation(input_noise=0.3, weight_decay=0.0)
DECAYING = Regularisation(input_noise=0.1, weight_decay=1.0)


@dataclass(frozen=True)
class TrainingData:
    """A training set in patches, with the recipe as it applies to that set."""

    description: Description
    recipe: Recipe
    device: str
    budget: Budget
    patches: tuple[Tile, ...]
    validation: Validation | None
    class_weights: tuple[float, ...] | None
    is_spatial: bool  # whether validation, and so use, lies away from the training pixels
    is_table: bool = False
    skies: Skies | None = None
    targets: Mapping[int, Floats] = field(default_factory=dict)  # rare classes that stand out
    regularisation: Regularisation = FAINT
    usual_strength: float = 0.5  # of the smoothing in flight, unless validation or the recipe says otherwise
    plenty: float = 1.0  # of labels: a flown network mixes so many times less, and refits that much longer
    is_lean: bool = False  # see `Budget.is_lean`

    @classmethod
    def of(cls, training_set: TrainingSet, recipe: Recipe, device: str = "cpu") -> "TrainingData":
        _check_classes(training_set, recipe)
        training_set, skies = choose_skies(training_set, recipe)
        description, table = training_set.description, is_table(training_set)
        if table and recipe.context == "auto":
            recipe = recipe.changed(context="never")
        if table and recipe.smoothing.strength is None:
            recipe = recipe.changed(smoothing={"strength": 0})
        margin = _margin(recipe)
        patches = cut_patches(training_set.tiles, margin, recipe.seed)
        taught = {index for patch in patches for index in np.unique(patch.training)} - {UNLABELLED}
        if len(taught) < 2:
            raise OrbayesError(
                f"The training pixels cover {len(taught)} of the classes, and at least 2 are needed. "
                "Check the labels with --dry-run."
            )
        validation = find_validation(patches, margin, recipe.seed, table=table)
        budget = Budget.of(description, recipe)
        # The shares of a starter's or a library's classes are no capture's, and make no class rare.
        has_real_mix = bool(validation) or not training_set.is_simulated
        if not has_real_mix and recipe.correction == "auto":
            recipe = recipe.changed(correction="faint")
        targets = find_targets(patches, recipe.seed) if has_real_mix else {}
        patches = (*patches, *implanted(patches, targets, skies, recipe.seed))
        weights, is_spatial = training_set.class_weights, training_set.validation_is_spatial
        return cls(
            description,
            recipe,
            device,
            budget,
            patches,
            validation,
            weights,
            is_spatial,
            table,
            skies,
            targets,
        )

    @property
    def classes(self) -> int:
        return len(self.description.classes)

    def regularised(self, wanted: Regularisation) -> "TrainingData":
        """The same data with this regularisation, but for what the recipe fixes."""
        fixed = self.recipe.regularisation
        noise = wanted.input_noise if fixed.noise is None else fixed.noise
        decay = wanted.weight_decay if fixed.weight_decay is None else fixed.weight_decay
        return replace(self, regularisation=Regularisation(noise, decay))

    def with_all_labels(self) -> "TrainingData":
        """The same data with nothing held out."""
        return replace(self, patches=with_all_labels(self.patches), validation=None)

    def known_pixels(self) -> Validation:
        """The held-out pixels or, if they are too few to show a tail, all the labelled ones."""
        if self.validation and len(self.validation.truth) >= _FEWEST_KNOWN_PIXELS:
            return self.validation
        labelled = [replace(patch, validation=patch.training) for patch in with_all_labels(self.patches)]
        known = find_validation(labelled, _margin(self.recipe), self.recipe.seed, table=False)
        assert known is not None
        return known

    def examples(self, extractor: FlightNetwork) -> Examples:
        """The training pixels, as the layers after `extractor`'s projection and context see them."""
        features, classes = labelled_features(self.patches, extractor.features, self.recipe.seed)
        return Examples(features, classes, self.weights_of(classes))

    def varied_examples(self, extractor: FlightNetwork) -> Examples:
        """The same under random skies, and repeated if they are few."""
        examples = self.examples(extractor)
        if self.skies is None:
            return examples
        rows = np.random.default_rng(self.recipe.seed).permutation(max(len(examples), _VARIED_EXAMPLES))
        rows = rows[: 2 * _VARIED_EXAMPLES] % len(examples)
        inputs = varied_features(self.skies, extractor, examples.inputs[rows], self.recipe.seed)
        return Examples(inputs, examples.targets[rows])

    def under_skies(self, patches: Sequence[Tile], pixels: int) -> list[list[Tile]]:
        """The patches as they are, and then under other skies as often as fits in so many `pixels`."""
        if (skies := self.skies) is None:
            return [list(patches)]
        random, area = np.random.default_rng(self.recipe.seed), sum(patch.training.size for patch in patches)
        chosen = skies.variations.draw(
            min(max(pixels // area, 1), _MOST_COPIES) * len(patches), random, clear=True
        )
        copies = (zip(patches, each, strict=True) for each in chosen.reshape(-1, len(patches)))
        return [
            list(patches),
            *([replace(p, cube=skies.varied(p.cube, which)) for p, which in each] for each in copies),
        ]

    def weights_of(self, classes: NDArray[np.integer]) -> NDArray[np.floating] | None:
        return None if self.class_weights is None else np.asarray(self.class_weights)[classes]

    def schedule(self, steps: float, examples: Examples, **settings: Any) -> Schedule:
        settings |= asdict(self.regularisation)
        return self.recipe.schedule(steps, len(examples), self.device, **settings)


def _check_classes(training_set: TrainingSet, recipe: Recipe) -> None:
    """Classes are merged and weighted as labels are read, before `train` sees the recipe."""
    for key, is_done in (("merge", training_set.merges), ("weights", training_set.class_weights)):
        if getattr(recipe.classes, key) and not is_done:
            raise OrbayesError(
                f"The recipe has classes.{key}, but the training set was loaded without it. "
                f"Pass {key}=recipe.classes.{key} to load_training_set."
            )


def _margin(recipe: Recipe) -> int:
    """How far away a pixel can sway another's class."""
    return max(recipe.features.context_radii) + 2 * recipe.smoothing.at(1.0).sweeps + 1
