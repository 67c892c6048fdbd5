"""From floating point to the core's numbers: 16-bit weights and activations, and 32-bit sums.

A unit's step comes from its range alone, and its weights are then scaled by the largest power of two
at which no input can overflow the sum. So a weight that did not change keeps its integer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.blocks import GROUP, grouped, is_in_blocks, is_nearly_full
from orbayes.ground.model.network import LEVEL_RANGE, FlightNetwork, NoveltyHead
from orbayes.ground.model.ranges import Doubles, Ranges, band_groups
from orbayes.shared.errors import OrbayesError

Compensations = Sequence[tuple[slice, Doubles]]

LARGEST = 32767
# How far past what calibration saw a value can go before it saturates.
_HEADROOM = 3
# Novel pixels are far out by their nature.
_NOVELTY_HEADROOM = 8
_OCTAVE = 4096  # counts of a logarithmic input


@dataclass(frozen=True)
class IntegerLayer:
    """output = (weight @ input + bias) >> shift. `pattern` marks the weights that are stored."""

    weight: NDArray[np.int16]
    bias: NDArray[np.int32]
    shift: NDArray[np.uint8]
    pattern: NDArray[np.bool_]
    relu: bool


@dataclass(frozen=True)
class IntegerNetwork:
    """An input is (value - band_centres) * band_scales or its logarithm, and logit = sum * logit_steps."""

    band_centres: Doubles
    band_scales: Doubles
    layers: tuple[IntegerLayer, ...]
    logit_steps: Doubles
    feature_steps: Doubles | None
    novelty: tuple[IntegerLayer, ...]
    whitened_step: float
    screen: tuple[IntegerLayer, ...]


@dataclass(frozen=True)
class _Inputs:
    """What one count of each input is worth, and whether counts can be negative."""

    steps: Doubles
    signed: bool


def quantise(network: FlightNetwork, ranges: Ranges) -> IntegerNetwork:
    chain, unit_ranges = _live_units(network, ranges)
    # Powers of two and centres on their grid carry a camera's integers through without rounding.
    scales = 2.0 ** np.floor(np.log2(LARGEST / (_HEADROOM / 2 * ranges.band_reaches)))
    centres = (np.round(ranges.band_centres * scales) / scales).astype(np.float32).astype(np.float64)
    if logarithms := network.logarithms:
        scales, centres = np.full(len(scales), _OCTAVE / np.log(2)), 0 * centres
    used = np.array([band.used for band in network.description.bands])
    chain[0] = Layer(chain[0].weight * used, chain[0].bias + (chain[0].weight * used) @ centres)

    layers, inputs, features = [], _Inputs(1 / scales, signed=True), None
    compensations = _compensations(ranges.covariance, scales)
    for index, (layer, reach) in enumerate(zip(chain[:-1], unit_ranges, strict=True)):
        projects = index == 0 and network.projection is not None
        steps = reach * _HEADROOM / LARGEST
        layers.append(_integer_layer(layer, inputs, steps, relu=not projects, compensations=compensations))
        inputs, compensations = _Inputs(steps, signed=projects), []
        if projects:
            features = inputs = _Inputs(np.tile(steps, 1 + len(network.context_radii)), signed=True)

    # The last layer's sums are not narrowed, so they may have whatever step suits its weights.
    fullest = (np.abs(chain[-1].weight) @ inputs.steps + np.abs(chain[-1].bias) / LARGEST).clip(1e-9)
    logit_steps = 2.0 ** np.ceil(np.log2(fullest))
    last = _integer_layer(
        chain[-1], inputs, logit_steps, relu=False, compensations=compensations, narrowed=False
    )

    whitened_step, novelty = 0.0, tuple[IntegerLayer, ...]()
    if network.novelty and features:
        whitened_step, novelty = _novelty(network.novelty, features, ranges.whitened)
    screen = (
        _screen(network.screen.flown(chain[0]), _Inputs(1 / scales, signed=True)) if network.screen else ()
    )
    if logarithms:
        centres, scales = (
            logarithms.centres.astype(np.float64),
            LEVEL_RANGE / logarithms.levels.astype(np.float64),
        )
    return IntegerNetwork(
        band_centres=centres,
        band_scales=scales * used,
        layers=(*layers, last),
        logit_steps=logit_steps / 2.0**last.shift,
        feature_steps=features.steps[: len(layers[0].bias)] if features else None,
        novelty=novelty,
        whitened_step=whitened_step,
        screen=screen,
    )


def _novelty(head: NoveltyHead, features: _Inputs, reach: float) -> tuple[float, tuple[IntegerLayer, ...]]:
    """A whitened coordinate's step, the whitening, and a layer of |c|^2 / 2 - c . x for each centre c."""
    step = reach * _NOVELTY_HEADROOM / LARGEST
    while np.abs(head.centres).sum(axis=1).max() > LARGEST * step:  # so that its sums cannot overflow
        step *= 2
    whitening = _integer_layer(head.whitening, features, np.full(len(head.whitening.bias), step), relu=False)
    centres = np.round(head.centres.astype(np.float64) / step)
    halves, shifts = np.round((centres**2).sum(axis=1) / 2), np.zeros(len(centres), np.uint8)
    stored = np.ones(centres.shape, bool)
    distances = IntegerLayer(-centres.astype(np.int16), halves.astype(np.int32), shifts, stored, relu=False)
    return step, (whitening, distances)


def _screen(chain: Sequence[Layer], inputs: _Inputs) -> tuple[IntegerLayer, ...]:
    """Bins, hidden units and a sum, of which only the sign counts. None can saturate."""
    layers = []
    for index, layer in enumerate(chain):
        steps = np.abs(layer.weight) @ inputs.steps + np.abs(layer.bias) / LARGEST + 1e-12
        layers.append(_integer_layer(layer, inputs, steps, relu=index == 1, narrowed=index < 2))
        inputs = _Inputs(steps, signed=index == 0)
    return tuple(layers)


def _live_units(network: FlightNetwork, ranges: Ranges) -> tuple[list[Layer], list[Doubles]]:
    """Drop hidden units that are constant or unheard."""
    weights = [np.asarray(layer.weight, np.float64) for layer in network.chain]
    biases = [np.asarray(layer.bias, np.float64) for layer in network.chain]
    if not all(np.isfinite(values).all() for values in (*weights, *biases)):
        raise OrbayesError(
            "The network has weights that are not finite. Train it again, perhaps more gently."
        )
    reaches = list(ranges.units)
    hidden = range(1 if network.projection else 0, len(weights) - 1)
    for i in hidden:
        constant = ~weights[i].any(axis=1)
        biases[i + 1] = biases[i + 1] + weights[i + 1][:, constant] @ np.maximum(biases[i][constant], 0)
        weights[i + 1] = weights[i + 1] * ~constant
    for i in reversed(hidden):
        heard = np.count_nonzero(weights[i + 1], axis=0) > 0
        weights[i] = weights[i] * heard[:, None]
        kept = _flown_order(weights[i] != 0, heard) if heard.any() else np.array([0])
        weights[i], biases[i], reaches[i] = weights[i][kept], biases[i][kept], reaches[i][kept]
        weights[i + 1] = weights[i + 1][:, kept]
    return [Layer(weight, bias) for weight, bias in zip(weights, biases, strict=True)], reaches


def _flown_order(pattern: NDArray[np.bool_], heard: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The units to keep, by their number of weights: a branch predictor needs equal loop counts in a row.

    In a layer of blocks, groups stay whole, and a short one stays last.
    """
    if not is_in_blocks(pattern) or is_nearly_full(pattern):
        return np.flatnonzero(heard)[np.argsort(pattern[heard].sum(axis=1), kind="stable")]
    blocks = grouped(pattern).any(axis=1).sum(axis=1)
    groups = np.arange(len(pattern)) // GROUP
    order = np.lexsort((groups, blocks[groups], groups == len(pattern) // GROUP))
    return order[blocks[groups[order]] > 0]


def _integer_layer(
    layer: Layer,
    inputs: _Inputs,
    steps: Doubles,
    *,
    relu: bool,
    compensations: Compensations = (),
    narrowed: bool = True,
) -> IntegerLayer:
    weight, bias = layer.weight * inputs.steps / steps[:, None], layer.bias / steps
    pattern = weight != 0
    room = np.minimum(
        LARGEST / np.abs(weight).max(axis=1).clip(1e-30), 2**31 / (_largest_sums(weight, bias, inputs) + 1)
    )
    shift = np.floor(np.log2(room)).clip(max=30)
    while shift.min() >= 0:
        rounded = _rounded(weight * 2 ** shift[:, None], pattern, compensations)
        # Half a step in the bias makes the shift round to nearest.
        rounded_bias = np.round(bias * 2**shift) + narrowed * np.floor(2 ** (shift - 1))
        too_large = (_largest_sums(rounded, rounded_bias, inputs) >= 2**31) | (
            np.abs(rounded).max(axis=1) > LARGEST
        )
        if not too_large.any():
            return IntegerLayer(
                rounded.astype(np.int16), rounded_bias.astype(np.int32), shift.astype(np.uint8), pattern, relu
            )
        shift -= too_large
    raise OrbayesError(
        "A layer's weights are too large for its output to fit in 16 bits. Calibrate on a scene that is "
        "like the captures, or standardise the network's inputs."
    )


def _largest_sums(weight: Doubles, bias: Doubles, inputs: _Inputs) -> Doubles:
    positive, negative = weight.clip(min=0).sum(axis=1), -weight.clip(max=0).sum(axis=1)
    return (positive + negative if inputs.signed else np.maximum(positive, negative)) * (
        LARGEST + 1
    ) + np.abs(bias)


def _compensations(covariance: Doubles, scales: Doubles) -> Compensations:
    """For each group of bands, how later weights make up for the rounding of an earlier one.

    Bands are nearly collinear and a whitening projection lives on their small differences, which plain
    rounding would swamp. The method is that of Frantar et al. (2023), GPTQ.
    """
    compensations, groups = [], band_groups(len(scales))
    for group, unscaled in zip(groups, np.split(covariance, len(groups)), strict=True):
        own = unscaled * np.outer(scales[group], scales[group])
        damping = 1e-5 * np.mean(np.diag(own)) + 1
        compensations.append((group, np.linalg.cholesky(np.linalg.inv(own + damping * np.eye(len(own))))))
    return compensations


def _rounded(weight: Doubles, pattern: NDArray[np.bool_], compensations: Compensations) -> Doubles:
    weight = weight.copy()
    # The next group rounds the overlap.
    ends = [*(group.start for group, _ in compensations[1:]), weight.shape[1]]
    for (group, root), end in zip(compensations, ends, strict=False):
        own, stored = weight[:, group], pattern[:, group]
        for i in range(end - group.start):
            rounded = np.round(own[:, i]) * stored[:, i]
            own[:, i + 1 :] -= np.outer(own[:, i] - rounded, root[i + 1 :, i] / root[i, i])
            own[:, i] = rounded
    return np.round(weight)
