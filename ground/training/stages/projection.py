"""The linear map from a pixel's bands to a few features that show its ground, and little of its sky."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh, null_space
from sklearn.utils.extmath import randomized_svd

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import MOST_FACTORS, Floats
from orbayes.ground.simulation.variations import RIPPLE
from orbayes.ground.training.budget import projection_shape
from orbayes.shared.errors import OrbayesError

_SKY_WEIGHT = 0.03  # as noise. The layers can undo some of the sky, if the features leave it in.
_SPARE_AXES = 64  # beyond the components, among which those are then sought
_LEAST_VARIANCE = 1e-9  # of the largest: below it a component is rounding error


def choose_bands(
    spectra: Floats, used: NDArray[np.bool_], components: int, allowance: int
) -> tuple[NDArray[np.intp], int]:
    """The bands that a projection of at most `allowance` weights reads, and how many components it has."""
    varying = np.flatnonzero(used & (np.ptp(spectra, axis=0) > 0))
    if not varying.size:
        raise OrbayesError("Every pixel has the same spectrum, so nothing can be learnt. Check the scene.")
    kept, components = projection_shape(len(varying), components, allowance)
    spread = np.linspace(0, len(varying) - 1, kept).round().astype(int)  # neighbours are alike
    return varying[spread], components


def fit_projection(
    inputs: Floats,
    bands: NDArray[np.intp],
    components: int,
    changes: Floats | None = None,
    bins: Floats | None = None,
) -> Layer:
    """The directions in which (pixels, bands) `inputs` vary most, for their noise and what `changes` add.

    This is the maximum noise fraction of Green et al. (1988), with the sky counted as noise. Components are
    scaled halfway to whitening, which would give noise as loud a voice as signal. The (bins, bands) sums
    `bins` can all be had from the components.
    """
    values = inputs[:, bands].astype(np.float64)
    mean, noise = values.mean(axis=0), band_noise(values)
    if changes is not None:
        noise = np.hypot(noise, RIPPLE / 5)
    elif not noise.any():
        noise = values.std(axis=0)
    ground = (values - mean) / noise / np.sqrt(len(values))
    sky = (
        0 * ground[:1] if changes is None else changes[:, bands] / noise * np.sqrt(_SKY_WEIGHT / len(changes))
    )
    needed = np.empty((0, len(bands))) if bins is None else bins[:, bands] * noise
    leading = randomized_svd(np.vstack([ground, sky]), components + _SPARE_AXES, random_state=0)[2]
    axes = np.linalg.qr(np.vstack([needed, leading]).T)[0]

    def best_among(axes: Floats) -> tuple[Floats, Floats]:
        signal, nuisance = ground @ axes, sky @ axes
        ratios, vectors = eigh(signal.T @ signal, axes.T @ axes + nuisance.T @ nuisance)
        return ratios[::-1], axes @ vectors[:, ::-1]

    if len(needed) and axes.shape[1] > components:
        others = best_among(axes @ null_space((needed + needed @ sky.T @ sky) @ axes))[1]
        axes = np.linalg.qr(np.c_[needed.T, others[:, : components - len(needed)]])[0]
    ratios, vectors = (each[..., :components] for each in best_among(axes))
    real = (ratios > _LEAST_VARIANCE * ratios[0]) | (bins is not None)
    scales = (ratios[real].clip(0) + 1) ** -0.25
    scales /= np.sqrt(np.mean(ratios[real] * scales**2))

    weight = np.zeros((len(scales), inputs.shape[1]), np.float32)
    weight[:, bands] = (vectors[:, real] * scales).T / noise
    return Layer(weight, (-weight[:, bands] @ mean).astype(np.float32))


def band_noise(values: Floats) -> Floats:
    """Each band's deviation that no other band predicts. Among a few bands that is signal, so they get 0."""
    deviations = values.std(axis=0, dtype=np.float64)
    if values.shape[1] <= MOST_FACTORS:
        return 0 * deviations
    standard = (values - values.mean(axis=0)) / deviations.clip(1e-30)
    # With few pixels the others predict a band by chance, which a larger ridge takes back.
    ridge = 1e-5 + 1e-2 * (len(values) < 2 * values.shape[1])
    precision = np.linalg.inv(standard.T @ standard / len(values) + ridge * np.eye(len(deviations)))
    return deviations / np.sqrt(np.diag(precision))
