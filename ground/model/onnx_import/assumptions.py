"""What a network's inputs must be like, when there is no scene to measure them on."""

from dataclasses import dataclass, replace

import numpy as np

from orbayes.ground.model.network import FlightNetwork, Floats
from orbayes.ground.model.onnx_import.folding import Doubles
from orbayes.ground.model.ranges import Ranges, measure_ranges

_PIXELS = 4096
_REACH = 12  # standard deviations
# A first layer's gain says less about its inputs than a scaler does.
_DOUBT = 3
_SHARED_VARIANCE, _SMOOTH_VARIANCE, _OWN_VARIANCE = 0.5, 0.48, 0.02


@dataclass(frozen=True)
class Assumption:
    """Each band's typical value and deviation, how far from it values may go, and the grounds for that."""

    centres: Doubles
    deviations: Doubles
    reaches: Doubles
    grounds: str

    def pixels(self, exaggeration: float = 1.0) -> Floats:
        """Made-up (pixels, 1, bands) spectra, in which nearby bands move together as they do in real ones."""
        generator, bands = np.random.default_rng(0), len(self.centres)
        waves = np.arange(1, min(bands, 32) + 1)[:, None]
        shapes = np.cos(np.pi * waves * (np.arange(bands) + 0.5) / bands) / waves
        smooth = generator.normal(size=(_PIXELS, len(waves))) @ shapes
        draws = (
            _SHARED_VARIANCE**0.5 * generator.normal(size=(_PIXELS, 1))
            + _SMOOTH_VARIANCE**0.5 * smooth
            + _OWN_VARIANCE**0.5 * generator.normal(size=(_PIXELS, bands))
        )
        return (self.centres + exaggeration * self.deviations * draws)[:, None, :]

    def ranges(self, network: FlightNetwork) -> Ranges:
        typical = measure_ranges(network, [self.pixels()])
        # Bands need not move together, so the units must also have room for ones that do not.
        scattered = np.random.default_rng(1).normal(
            self.centres, self.deviations, (_PIXELS, 1, len(self.centres))
        )
        extreme = measure_ranges(network, [self.pixels(_DOUBT), scattered])
        if network.logarithms:  # whose steps are fixed
            return replace(extreme, covariance=typical.covariance)
        return replace(
            extreme, band_centres=self.centres, band_reaches=self.reaches, covariance=typical.covariance
        )


def assume_inputs(network: FlightNetwork, scaling: tuple[Doubles, Doubles] | None) -> Assumption:
    """Go by the graph's own band statistics, or else its scaler, or else the gain of its first layer."""
    bands = network.description.bands
    if all(band.mean is not None and band.spread is not None for band in bands if band.used):
        centres, deviations = np.array([(band.mean or 0.0, band.spread or 1.0) for band in bands]).T
        return Assumption(centres, deviations, _REACH * deviations, "the statistics in its metadata")
    if scaling is not None:
        scales, shifts = np.where(scaling[0] == 0, 1.0, scaling[0]), scaling[1]
        deviations = 1 / np.abs(scales)
        return Assumption(-shifts / scales, deviations, _REACH * deviations, "the scaling of its inputs")

    # Training leaves a first layer's outputs near 0, with a deviation near 1.
    first = network.projection or network.layers[0]
    weight = np.asarray(first.weight, np.float64)
    gains = np.sqrt(np.mean(weight**2, axis=0) * weight.shape[1])
    usual = float(np.median(gains[gains > 0])) if gains.any() else 1.0
    deviations = 1 / gains.clip(usual / 16, usual)
    # Ridge regression, because a bias of its own is no evidence of an offset.
    scaled = weight * deviations
    precision = scaled.T @ scaled + np.eye(len(deviations)) * len(weight) / len(deviations) / 100
    centres = deviations * np.linalg.solve(precision, -scaled.T @ first.bias)
    reaches = _DOUBT * (_REACH * deviations + np.abs(centres).max())
    return Assumption(centres, deviations, reaches, "the size of its first layer's weights")
