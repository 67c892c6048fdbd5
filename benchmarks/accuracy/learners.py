"""The ground's usual classifiers, each with the settings that validation chooses among."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

# From inputs to probabilities over the classes that were in training, in ascending order.
Predictor = Callable[[NDArray], NDArray]

_CHUNK = 2048
_SVM_SLOPE = 3.0  # of Platt's sigmoid; a temperature is fitted afterwards


@dataclass(frozen=True)
class Learner:
    fit: Callable[..., Predictor]  # inputs, classes, then one of the settings
    settings: tuple[tuple[float, ...], ...]


def _forest(inputs: NDArray, classes: NDArray, leaf: int) -> Predictor:
    forest = RandomForestClassifier(100, min_samples_leaf=leaf, random_state=0)
    return forest.fit(inputs, classes).predict_proba


def _boosting(inputs: NDArray, classes: NDArray, leaves: int) -> Predictor:
    trees = LGBMClassifier(
        num_leaves=leaves,
        colsample_bytree=0.3,
        reg_lambda=1,
        min_child_samples=10,
        max_bin=63,
        n_jobs=1,
        verbose=-1,
    )
    return trees.fit(inputs, classes).booster_.predict


def _svm(inputs: NDArray, classes: NDArray, penalty: float, sharpness: float) -> Predictor:
    """The kernel comes from BLAS, which is several times as fast as libsvm's own."""
    gamma = sharpness / inputs.var(axis=0).sum()
    machine = SVC(C=penalty, kernel="precomputed", decision_function_shape="ovo")
    machine.fit(rbf_kernel(inputs, gamma=gamma), classes)
    count = len(machine.classes_)
    first, second = np.triu_indices(count, 1)

    def coupled(chunk: NDArray) -> NDArray:
        """Pairwise probabilities joined as by Price et al. (1995)."""
        margins = machine.decision_function(rbf_kernel(chunk, inputs, gamma=gamma))
        wins = np.full((len(chunk), count, count), np.inf)
        wins[:, first, second] = expit(_SVM_SLOPE * margins).clip(1e-9, 1 - 1e-9)
        wins[:, second, first] = 1 - wins[:, first, second]
        shares = 1 / ((1 / wins).sum(axis=2) - (count - 2))
        return shares / shares.sum(axis=1, keepdims=True)

    return lambda values: np.concatenate(
        [coupled(values[at : at + _CHUNK]) for at in range(0, len(values), _CHUNK)]
    )


LEARNERS: Mapping[str, Learner] = {
    "RBF SVM": Learner(_svm, tuple(product((1, 10, 100, 1000), (0.1, 0.3, 1, 3)))),
    "random forest": Learner(_forest, ((1,), (5,))),
    "LightGBM": Learner(_boosting, ((7,), (31,))),
}
