"""The classification tasks of the studies."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.bayes.fitting import Examples
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.shared.errors import OrbayesError
from rigs.reference_data import REFERENCE_DATA

_QUICK_EXAMPLES = 200


@dataclass(frozen=True)
class Split:
    training: Examples
    test: Examples
    classes: int


@dataclass(frozen=True)
class IndianPines:
    """The thesis's task: 17 classes, background among them, in a random split of standardised bands."""

    fold: int = 0
    share: float = 0.75
    quick: bool = False

    def scene(self) -> tuple[NDArray, NDArray, NDArray]:
        """The standardised cube, its class indices, and where the training pixels are."""
        scene = load_indian_pines()
        cube, labels = scene.cube.astype(np.float32), scene.labels.astype(np.int64)
        if self.quick:
            cube, labels = cube[::8, ::8, ::25], labels[::8, ::8]
        places = np.random.default_rng(self.fold).permutation(labels.size).reshape(labels.shape)
        training = places < self.share * labels.size
        return (cube - cube[training].mean(axis=0)) / cube[training].std(axis=0), labels, training

    def split(self) -> Split:
        cube, labels, training = self.scene()
        return Split(
            Examples(cube[training], labels[training]), Examples(cube[~training], labels[~training]), 17
        )


@dataclass(frozen=True)
class Images:
    """``"mnist"``, ``"cifar10"`` or the path of DermaMNIST, with their own test images, flattened."""

    source: str
    quick: bool = False

    @lru_cache(maxsize=1)  # noqa: B019 (one small key is kept alive)
    def split(self) -> Split:
        path, names = {
            "mnist": (REFERENCE_DATA / "benchmarks/mnist.npz", _OUR_NAMES),
            "cifar10": (REFERENCE_DATA / "benchmarks/cifar10_subset.npz", _OUR_NAMES),
        }.get(self.source, (Path(self.source), _MEDMNIST_NAMES))
        try:
            with np.load(path) as file:
                images, labels, test_images, test_labels = (
                    file[name][: _QUICK_EXAMPLES if self.quick else None] for name in names
                )
        except (OSError, KeyError, ValueError, TypeError) as error:
            raise OrbayesError(
                f"Cannot read the arrays {', '.join(names)} from {path}: {error}\n"
                "Check the path; ORBAYES_DATA names the folder of the reference data."
            ) from error
        # Digits are scaled as in Blundell et al. (2015); photographs are standardised.
        centre, scale = (
            (0.0, 126.0) if self.source == "mnist" else (float(images.mean()), float(images.std()))
        )

        def examples(images: NDArray, labels: NDArray) -> Examples:
            inputs = (images.reshape(len(images), -1).astype(np.float32) - centre) / scale
            return Examples(inputs, labels.ravel().astype(np.int64))

        return Split(examples(images, labels), examples(test_images, test_labels), int(labels.max()) + 1)


_OUR_NAMES = ("x_train", "y_train", "x_test", "y_test")
_MEDMNIST_NAMES = ("train_images", "train_labels", "test_images", "test_labels")
