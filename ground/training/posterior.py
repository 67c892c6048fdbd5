"""What a run keeps so that its sparse model can go on learning without the training data."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from orbayes.flight import Smoothing
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.bayes.designs import SPARSE, restore
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.model.network import FlightNetwork, Floats, Logarithms, NoveltyHead, Screen
from orbayes.ground.model.ranges import Ranges
from orbayes.ground.training.checkpoints import Arrays, Checkpoint
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.stages.calibration import Calibration
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band, Description, LandClass

POSTERIOR_FILE = "sparse.safetensors"
_MOST_MODES, _MOST_SUMMARISED = 256, 8000  # bound the file's size and the time of clustering
_SCREEN_LAYERS = ("screen_bins", "screen_hidden", "screen_output")
_PIXELS_PER_MODE = 8  # so that there are residuals to take the covariance from


@dataclass(frozen=True)
class ReplayMixture:
    """Where the features have been: a Gaussian mixture whose modes share one covariance, `root`ᵀ`root`."""

    modes: Floats
    shares: Floats
    root: Floats

    @classmethod
    def of(cls, features: Floats, seed: int) -> "ReplayMixture":
        sample = features[np.random.default_rng(seed).permutation(len(features))[:_MOST_SUMMARISED]]
        count = min(_MOST_MODES, max(1, len(sample) // _PIXELS_PER_MODE))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated pixels
            clusters = KMeans(count, init="random", n_init=1, max_iter=8, random_state=seed).fit(sample)
        residuals = sample - clusters.cluster_centers_[clusters.labels_]
        _, deviations, axes = np.linalg.svd(residuals / np.sqrt(len(sample)), full_matrices=False)
        shares = np.bincount(clusters.labels_, minlength=count) / len(sample)
        return cls(clusters.cluster_centers_, shares, deviations[:, None] * axes)

    def joined(self, other: "ReplayMixture", share: float) -> "ReplayMixture":
        """With another's modes added, which get `share` of the draws."""
        shares = np.concatenate([self.shares * (1 - share), other.shares * share])
        return ReplayMixture(np.concatenate([self.modes, other.modes]), shares, self.root)

    def draw(self, count: int, seed: int) -> Floats:
        random = np.random.default_rng(seed)
        modes = self.modes[random.choice(len(self.modes), count, p=self.shares / self.shares.sum())]
        return (modes + random.standard_normal((count, len(self.root))) @ self.root).astype(np.float32)


@dataclass(frozen=True)
class SparsePosterior:
    """The sparse network's means and variances, with all else that makes it a model image.

    `extractor` makes the features: it has the projection, context and novelty head, and no layers.
    """

    extractor: FlightNetwork
    network: Network
    calibration: Calibration
    ranges: Ranges
    replay: ReplayMixture
    recipe: Recipe

    def flight_network(self) -> FlightNetwork:
        return self.calibration.applied_to(replace(self.extractor, layers=self.network.mean_layers()))

    def write(self, folder: Path) -> None:
        base = extractor_checkpoint(self.extractor, self.recipe)
        groups: dict[str, Arrays] = {
            "network": self.network.arrays(),
            "ranges": self.ranges.arrays(),
            "recollection": asdict(self.replay),
        }
        facts = {"calibration": asdict(self.calibration)}
        Checkpoint("sparse", {**base.groups, **groups}, {**base.facts, **facts}).write(
            folder / POSTERIOR_FILE
        )

    @classmethod
    def read(cls, folder: Path) -> "SparsePosterior":
        checkpoint = Checkpoint.read(folder / POSTERIOR_FILE)
        groups, facts = checkpoint.groups, checkpoint.facts
        try:
            calibration = facts["calibration"]
            return cls(
                restore_extractor(checkpoint),
                restore(SPARSE, groups["network"]),
                Calibration(calibration["temperature"], _smoothing(calibration["smoothing"])),
                Ranges.from_arrays(groups["ranges"]),
                ReplayMixture(**groups["recollection"]),
                Recipe().changed(**facts["recipe"]),
            )
        except (KeyError, TypeError) as error:
            raise OrbayesError(
                f"{folder / POSTERIOR_FILE} holds no sparse posterior. Train again."
            ) from error


def extractor_checkpoint(extractor: FlightNetwork, recipe: Recipe) -> Checkpoint:
    """Everything of a network but its layers and their calibration."""
    assert extractor.projection is not None
    groups = {"projection": asdict(extractor.projection)}
    facts = {
        "recipe": recipe.model_dump(mode="json"),
        "description": asdict(extractor.description),
        "context_radii": extractor.context_radii,
        "traces": extractor.traces,
    }
    if extractor.reference:
        groups["reference"] = {"packed": np.frombuffer(extractor.reference, np.uint8)}
    if extractor.logarithms:
        groups["logarithms"] = asdict(extractor.logarithms)
    if screen := extractor.screen:
        groups |= dict(zip(_SCREEN_LAYERS, map(asdict, (screen.coarse, *screen.layers)), strict=True))
        groups["screen"] = {"examples": screen.examples}
    if extractor.novelty:
        settings = asdict(extractor.novelty)
        groups["novelty"] = {**settings.pop("whitening"), "centres": settings.pop("centres")}
        facts["novelty"] = settings
    return Checkpoint("features", groups, facts)


def restore_extractor(checkpoint: Checkpoint) -> FlightNetwork:
    facts, novelty = checkpoint.facts, None
    if arrays := checkpoint.groups.get("novelty"):
        settings = {**facts["novelty"], "thresholds": tuple(map(tuple, facts["novelty"]["thresholds"]))}
        novelty = NoveltyHead(Layer(arrays["weight"], arrays["bias"]), arrays["centres"], **settings)
    description = Description(
        tuple(Band(**band) for band in facts["description"]["bands"]),
        tuple(LandClass(**each) for each in facts["description"]["classes"]),
        facts["description"]["nodata"],
    )
    projection = Layer(**checkpoint.groups["projection"])
    radii, hidden = tuple(facts["context_radii"]), Recipe().changed(**facts["recipe"]).teacher_hidden()
    reference = (
        checkpoint.groups["reference"]["packed"].tobytes() if "reference" in checkpoint.groups else b""
    )
    extractor = FlightNetwork(description, projection, (), radii, novelty=novelty, teacher_hidden=hidden)
    if arrays := checkpoint.groups.get("logarithms"):
        extractor = replace(extractor, logarithms=Logarithms(**arrays))
    if arrays := checkpoint.groups.get("screen"):
        coarse, *layers = (Layer(**checkpoint.groups[name]) for name in _SCREEN_LAYERS)
        extractor = replace(extractor, screen=Screen(coarse, tuple(layers), arrays["examples"]))
    return replace(extractor, reference=reference, traces=tuple(map(tuple, facts.get("traces", ()))))


def _smoothing(settings: Mapping[str, Any]) -> Smoothing:
    return Smoothing(**{**settings, "table": settings["table"] and tuple(settings["table"])})
