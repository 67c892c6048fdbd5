"""Orbayes as a scikit-learn classifier, for tables of spectra."""

from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from orbayes.flight import Classification, Model, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.dataset.assembly.validation import hold_pixels
from orbayes.ground.dataset.training_set import Tile, TrainingSet
from orbayes.ground.labels.classes import UNLABELLED, Tag, settle_classes
from orbayes.ground.training.recipe import Recipe, default_recipe
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole
from orbayes.shared.formats.description import MAX_BANDS, MAX_CLASSES, Band, Description

_VALIDATION_SHARE = 0.15
_ROW_PIXELS = 256  # the core works along rows, so a table is folded into them


class PixelClassifier(ClassifierMixin, BaseEstimator):
    """Trains the sparse flight model on (samples, bands) spectra and predicts with the flight core.

    Samples have no neighbours, so there is no context or smoothing. Nothing is corrected, and every sample
    gets a class: `predict_novelty` tells the strange ones. A random 15% of each class
    calibrates the probabilities, and is then learnt too.

    Parameters
    ----------
    method, density
        As for ``orbayes train``. None leaves the choice to the recipe.
    recipe
        Every finer choice. None is the default recipe.
    random_state
        An integer gives the same model every time.

    Attributes
    ----------
    classes_
        The labels, ascending. The model image keeps integers as its ids, and numbers others from 1.
    model_image_
        The bytes of the ``.orb`` file.
    """

    def __init__(
        self,
        method: str | None = None,
        density: float | None = None,
        recipe: Recipe | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method = method
        self.density = density
        self.recipe = recipe
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        from orbayes.ground.training.pipeline import train

        spectra, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"y holds {len(classes)} class(es). Give from 2 to {MAX_CLASSES}.")
        if spectra.shape[1] > MAX_BANDS:
            raise ValueError(f"X has {spectra.shape[1]} features. Give at most {MAX_BANDS}.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        choices = {
            name: getattr(self, name) for name in ("method", "density") if getattr(self, name) is not None
        }
        try:
            recipe = (self.recipe or default_recipe()).changed(
                **choices,
                seed=seed,
                student=False,
                context="never",
                correction="none",
                smoothing={"strength": 0},
            )
            if recipe.classes.merge or recipe.classes.weights:
                raise OrbayesError(
                    "The recipe merges or weights classes, which is for label files. Do that in y."
                )
            with TemporaryDirectory() as folder:
                table = _as_training_set(spectra, indices, classes, seed)
                self.model_image_ = train(
                    table, folder, recipe, report=False, progress=False
                ).sparse.read_bytes()
        except OrbayesError as error:
            raise ValueError(str(error)) from error  # what scikit-learn's tools expect
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        indices = self._layer(X, "labels")
        return self.classes_[indices]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Calibrated probabilities, in the order of `classes_`."""
        probabilities = self._layer(X, "probabilities").astype(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict_novelty(self, X: ArrayLike) -> NDArray[np.float32]:
        """How unlike the training data each sample is; higher is stranger."""
        return self._layer(X, "novelty")

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write the model image, ready for ``orbayes classify`` and ``orbayes flash``."""
        check_is_fitted(self)
        write_whole(Path(path), self.model_image_, overwrite=overwrite)

    def _layer(self, X: ArrayLike, name: str) -> NDArray:
        check_is_fitted(self)
        spectra = validate_data(self, X, dtype=np.float32, reset=False)
        width = min(len(spectra), _ROW_PIXELS)
        cube = np.pad(spectra, ((0, -len(spectra) % width), (0, 0))).reshape(-1, width, spectra.shape[1])
        result: Classification = classify(
            Model(self.model_image_),
            np.ascontiguousarray(cube),
            probabilities=name == "probabilities",
            novelty=name == "novelty",
            **AS_GIVEN,
        )
        layer = getattr(result, name)
        return layer.reshape(-1, *layer.shape[2:])[: len(spectra)]


def _as_training_set(
    spectra: NDArray[np.float32], indices: NDArray, classes: NDArray, seed: int
) -> TrainingSet:
    held = hold_pixels(indices, np.arange(len(indices)), _VALIDATION_SHARE, np.random.default_rng(seed))
    training, validation = (
        np.where(part, indices, UNLABELLED).astype(np.int16)[:, None] for part in (~held, held)
    )
    are_ids = classes.dtype.kind in "iuf" and classes[0] > -(2**31) and classes[-1] < 2**31
    ids = classes.astype(int).tolist() if are_ids else range(1, len(classes) + 1)
    tags = [
        Tag(number, name=None if are_ids else str(label)) for number, label in zip(ids, classes, strict=True)
    ]
    means, deviations = spectra.mean(axis=0, dtype=float), spectra.std(axis=0, dtype=float)
    description = Description(
        tuple(
            Band(mean=mean, spread=deviation)
            for mean, deviation in zip(means.tolist(), deviations.tolist(), strict=True)
        ),
        settle_classes([tags], (), {})[0],
    )
    tile = Tile(np.ascontiguousarray(spectra[:, None]), training, validation)
    return TrainingSet(description, (tile,), "random samples of each class")
