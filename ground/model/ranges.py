"""The values that flow through a network, from which its 16-bit steps are chosen."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.shared.errors import OrbayesError

Doubles = NDArray[np.float64]

_BATCH = 8192  # pixels; bounds memory
# Rounding takes time by the cube of the bands that it treats together, and near ones matter most.
_GROUP, _OVERLAP = 512, 128
# A unit that hardly fired in calibration may fire elsewhere: give it this share of what it could reach.
_LEAST_SHARE_OF_REACH = 1 / 64
# Weight decay leaves units with a bias and next to no weights, and that bias must still fit the sum.
_LEAST_SHARE_OF_BIAS = 1 / 4096
# Times its range. A unit's steps hold three.
_OUTGROWN = 2.5


@dataclass(frozen=True)
class Ranges:
    """The largest magnitudes seen in calibration.

    `covariance` is that of each of the `band_groups`, one below the other. `units` has an array for the
    output of each layer but the last, projection first. `whitened` is for the novelty head.
    """

    band_centres: Doubles
    band_reaches: Doubles
    covariance: Doubles
    units: tuple[Doubles, ...]
    whitened: float = 1.0

    def arrays(self) -> dict[str, Doubles]:
        """As plain arrays, for safetensors."""
        named = {
            name: np.array(value, np.float64, ndmin=1)
            for name, value in vars(self).items()
            if name != "units"
        }
        return named | {f"units.{index}": np.array(units) for index, units in enumerate(self.units)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Doubles]) -> "Ranges":
        units = tuple(arrays[f"units.{i}"] for i in range(sum(name.startswith("units.") for name in arrays)))
        bands = arrays["band_centres"], arrays["band_reaches"], arrays["covariance"]
        return cls(*bands, units, float(arrays["whitened"][0]))


def band_groups(bands: int) -> list[slice]:
    """Runs of equally many bands. They overlap, so that rounding errors can pass from one to the next."""
    last = max(bands - _GROUP, 0)
    return [slice(start, min(start + _GROUP, bands)) for start in (*range(0, last, _GROUP - _OVERLAP), last)]


def measure_ranges(network: FlightNetwork, cubes: Iterable[Floats]) -> Ranges:
    """Run (rows, columns, bands) cubes, NaN where there is no data, through the network."""
    cubes = [np.asarray(cube, np.float32) for cube in cubes]
    centres, reaches, covariance = _band_statistics([network.inputs(cube) for cube in cubes])
    hidden = network.layers[:-1]
    peaks = [np.zeros(len(layer.bias)) for layer in hidden]
    feature_peaks, whitened = np.zeros(network.layers[0].weight.shape[1]), 1.0
    for values in _batches(network.features(cube, screened=False) for cube in cubes):
        feature_peaks = np.maximum(feature_peaks, np.abs(values).max(axis=0))
        if network.novelty:
            whitened = max(whitened, float(np.abs(network.novelty.whitening(values)).max()))
        for peak, layer in zip(peaks, hidden, strict=True):
            values = np.maximum(layer(values), 0)
            np.maximum(peak, values.max(axis=0), out=peak)

    units, inputs = [], reaches
    if network.projection:
        units.append(
            _floored(feature_peaks[: len(network.projection.bias)], network.projection, reaches, 1 / 16)
        )
        inputs = np.tile(units[0], 1 + len(network.context_radii))
    for peak, layer in zip(peaks, hidden, strict=True):
        inputs = _floored(peak, layer, inputs)
        units.append(inputs)
    return Ranges(centres, reaches, covariance, tuple(units), whitened)


def widened_ranges(ranges: Ranges, network: FlightNetwork, features: Floats) -> Ranges:
    """The ranges of a retrained network, from `features` (pixels, inputs) of its first layer.

    Only hidden units that would saturate are widened, and by powers of two, which leave the integers of their
    incoming weights as they are. That keeps the difference from the old model image small.
    """
    units, values = list(ranges.units), features
    for index, layer in enumerate(network.layers[:-1], start=1 if network.projection else 0):
        values = np.maximum(layer(values), 0)
        excess = values.max(axis=0) / (_OUTGROWN * units[index])
        units[index] = units[index] * 2 ** np.ceil(np.log2(excess.clip(min=1)))
    return replace(ranges, units=tuple(units))


def _floored(peaks: Doubles, layer: Layer, inputs: Doubles, share: float = 1) -> Doubles:
    reach = np.linalg.norm(layer.weight * inputs, axis=1)
    least = np.maximum(reach * share * _LEAST_SHARE_OF_REACH, np.abs(layer.bias) * _LEAST_SHARE_OF_BIAS)
    return np.maximum(np.maximum(peaks, least), 1e-12)


def _batches(cubes: Iterable[Floats]) -> Iterator[Floats]:
    """The pixels that have data."""
    for cube in cubes:
        pixels = cube.reshape(-1, cube.shape[-1])
        for start in range(0, len(pixels), _BATCH):
            batch = pixels[start : start + _BATCH]
            if len(batch := batch[np.isfinite(batch).all(axis=1)]):
                yield batch


def _band_statistics(cubes: list[Floats]) -> tuple[Doubles, Doubles, Doubles]:
    count = sum(map(len, _batches(cubes)))
    if not count:
        raise OrbayesError(
            "No pixel has data in every band, so the model cannot be calibrated. Use another scene."
        )
    centres = np.sum([batch.sum(axis=0, dtype=np.float64) for batch in _batches(cubes)], axis=0) / count
    groups, size = band_groups(len(centres)), min(len(centres), _GROUP)
    reaches, covariances = np.zeros_like(centres), np.zeros((len(groups), size, size))
    for batch in _batches(cubes):
        deviations = batch - centres
        reaches = np.maximum(reaches, np.abs(deviations).max(axis=0))
        for group, covariance in zip(groups, covariances, strict=True):
            covariance += deviations[:, group].T @ deviations[:, group] / count
    # A band that never varied still needs a step.
    return (
        centres,
        np.where(reaches > 0, reaches, np.maximum(np.abs(centres), 1)),
        covariances.reshape(-1, size),
    )
