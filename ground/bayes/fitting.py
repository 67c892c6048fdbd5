"""The training loop. It serves every posterior, prior, estimator and likelihood."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from orbayes.ground.bayes.choices import Schedule, check_choice
from orbayes.ground.bayes.modules.likelihoods import Categorical
from orbayes.ground.bayes.modules.network import Network
from orbayes.shared.errors import OrbayesError

Progress = Callable[[int, int], object]  # steps done, steps in all
Augment = Callable[[Tensor, torch.Generator], Tensor]

_RISING_SHARE = 0.15  # of the steps, before the one-cycle rate peaks


@dataclass(frozen=True)
class Examples:
    """(examples, features) inputs with their targets, and optionally a weight for each.

    A target is a class index, a row of class probabilities or, in regression, a number.

    `augment` changes the inputs of each batch in training, before the schedule's mixup and noise. It is
    given a (batch, features) copy and a seeded generator, both on the training's device.
    """

    inputs: NDArray[np.floating]
    targets: NDArray[np.number]
    weights: NDArray[np.floating] | None = None
    augment: Augment | None = None

    def __post_init__(self) -> None:
        if self.inputs.ndim != 2 or not self.inputs.size:
            raise OrbayesError(f"The inputs have shape {self.inputs.shape}. Give (examples, features).")
        for name, values in (("inputs", self.inputs), ("targets", self.targets), ("weights", self.weights)):
            if values is not None and len(values) != len(self):
                raise OrbayesError(f"There are {len(values)} {name} for {len(self)} examples. Give one each.")
            if values is not None and not np.isfinite(values).all():
                raise OrbayesError(f"Some {name} are not finite. Leave those examples out.")
        if self.weights is not None and (self.weights.min() < 0 or not self.weights.any()):
            raise OrbayesError("The weights are negative or all 0. Give each example 0 or more.")

    def __len__(self) -> int:
        return len(self.inputs)


def fit(network: Network, examples: Examples, schedule: Schedule, progress: Progress | None = None) -> None:
    """Train in place, on the mean negative log likelihood plus the divergence shared among the examples.

    Frozen parameters and pruned weights stay as they are.

    Parameters
    ----------
    network, examples, schedule
        What is trained, on what, and how.
    progress
        Called with the steps done and the steps in all.

    Raises
    ------
    OrbayesError
        If the examples do not suit the network, the device is missing, or the loss diverges.
    """
    with seeded_on(network, schedule.seed, schedule.device):
        inputs, targets, weights = (part.to(schedule.device) for part in tensors_of(examples, network))
        optimiser = _adam(network, schedule)
        rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step, schedule))
        if examples.augment:
            generator = torch.Generator(schedule.device).manual_seed(schedule.seed + 1)
        for step, rows in zip(range(schedule.steps), _batches(len(examples), schedule.batch), strict=False):
            batch = examples.augment(inputs[rows], generator) if examples.augment else inputs[rows]
            batch, wanted, importance = _augmented(batch, targets[rows], weights[rows], schedule)
            outputs = network(batch) / schedule.temperature
            loss = (importance * network.likelihood(outputs, wanted)).mean() * schedule.temperature**2
            if kl_weight := _kl_weight(step, schedule):
                loss = loss + network.divergence() * (kl_weight / len(examples))
            if not loss.isfinite():
                raise Diverged(
                    f"Training diverged at step {step + 1}. Lower the learning rate or the initial "
                    "variance, or use a stabilising prior."
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            rates.step()
            if progress:
                progress(step + 1, schedule.steps)
        optimiser.zero_grad()


class Diverged(OrbayesError):
    """The loss stopped being a number."""


def as_tensor(values: NDArray[np.number]) -> Tensor:
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


def input_tensor(inputs: NDArray[np.floating], network: Network) -> Tensor:
    if inputs.shape[1:] != network.widths[:1]:
        raise OrbayesError(f"The inputs have shape {inputs.shape}. Give (examples, {network.widths[0]}).")
    return as_tensor(inputs)


def tensors_of(examples: Examples, network: Network) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs, targets and weights as `network` takes them. The weights have a mean of 1."""
    targets, outputs = as_tensor(examples.targets), network.widths[-1]
    classifies = isinstance(network.likelihood, Categorical)
    if classifies and targets.ndim == 1:
        if not np.isin(examples.targets, range(outputs)).all():
            raise OrbayesError(f"Some targets are not class indices. Number them from 0 to {outputs - 1}.")
        targets = one_hot(targets.long(), outputs).float()
    if targets.shape[1:] != ((outputs,) if classifies else ()):
        each = f"a class index or {outputs} probabilities" if classifies else "one number, in a flat array"
        raise OrbayesError(f"The targets have shape {examples.targets.shape}. Give each example {each}.")
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    return input_tensor(examples.inputs, network), targets, as_tensor(weights / weights.mean())


def check_device(device: str) -> None:
    check_choice("device", device, ("cpu", "cuda"))
    if device == "cuda" and not torch.cuda.is_available():
        raise OrbayesError("Torch finds no CUDA device. Use --device cpu, or install torch with CUDA.")


@contextmanager
def seeded_on(network: Network, seed: int, device: str) -> Iterator[None]:
    """Lend `network` to a device, with random numbers of its own and without slow denormal numbers."""
    home = network.layers[0].bias.device
    check_device(device)
    was_flushing = bool(torch.tensor(1e-38) / 100 == 0)
    with torch.random.fork_rng(devices=[device] if device == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            torch.cuda.manual_seed(seed)
        torch.set_flush_denormal(True)
        try:
            network.to(device)
            yield
        finally:
            torch.set_flush_denormal(was_flushing)
            network.to(home)


def _adam(network: Network, schedule: Schedule) -> torch.optim.Optimizer:
    options = {
        "mean": {"weight_decay": schedule.weight_decay},
        "log_variance": {"lr": schedule.learning_rate * schedule.variance_rate},
    }
    groups = [
        {"params": [parameter], **options.get(name.rpartition(".")[2], {})}
        for name, parameter in network.named_parameters()
        if parameter.requires_grad
    ]
    return torch.optim.AdamW(groups, lr=schedule.learning_rate, weight_decay=0.0, fused=True)


def _rate_share(step: int, schedule: Schedule) -> float:
    if not schedule.one_cycle:
        return 1.0
    done = (step + 1) / (schedule.steps + 1)
    if done < _RISING_SHARE:
        return done / _RISING_SHARE
    return (1 + math.cos(math.pi * (done - _RISING_SHARE) / (1 - _RISING_SHARE))) / 2


def _kl_weight(step: int, schedule: Schedule) -> float:
    return schedule.kl_weight * min(1.0, (step + 1) / max(1.0, schedule.kl_warmup * schedule.steps))


def _batches(count: int, size: int) -> Iterator[Tensor]:
    """Shuffled passes over the examples, without end. A pass is cut evenly, so no batch is tiny."""
    while True:
        yield from torch.randperm(count).tensor_split(math.ceil(count / size))


def _augmented(
    inputs: Tensor, targets: Tensor, weights: Tensor, schedule: Schedule
) -> tuple[Tensor, Tensor, Tensor]:
    if schedule.mixup:
        share = torch.distributions.Beta(schedule.mixup, schedule.mixup).sample((len(inputs),)).to(inputs)
        inputs, targets, weights = (
            torch.lerp(values, values.roll(1, 0), share.view(-1, *[1] * (values.ndim - 1)))
            for values in (inputs, targets, weights)
        )
    if schedule.input_noise:
        inputs = inputs + schedule.input_noise * torch.randn_like(inputs)
    return inputs, targets, weights
