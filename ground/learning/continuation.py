"""Teaching the sparse posterior new labels, while it keeps what it knew and most of its bytes."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.cluster import KMeans

from orbayes.ground.bayes.choices import Schedule
from orbayes.ground.bayes.continual import add_output, adopt_posterior
from orbayes.ground.bayes.fitting import Examples, fit
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.evaluation.scores import Scores, score
from orbayes.ground.model.network import Floats, NoveltyHead
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import widened_ranges
from orbayes.ground.training.posterior import ReplayMixture, SparsePosterior
from orbayes.ground.training.stages.calibration import Calibration
from orbayes.ground.training.stages.novelty import squared_distances
from orbayes.ground.training.stages.screening import taught
from orbayes.shared.formats.annotations import Trace
from orbayes.shared.formats.description import LandClass
from orbayes.shared.formats.differences import make_difference

UPLOAD_SHARE = 0.22  # of the whole model's compressed bytes, which leaves a quarter room for the signature
_BYTES_PER_CHANGE = 3.5  # a first guess, which each further attempt corrects
_ATTEMPTS = 6  # at fitting within the upload's share
_REPLAYED = 12_000  # examples drawn from the mixture
_NEW_SHARE = 0.25  # of the examples, and of later updates' draws
_JITTER = 0.7  # of the standard deviation of known pixels around their modes
_STEPS, _KL_WEIGHT = 800, 0.01  # the prior's term weighs as much as in the default teacher
_MOST_NEW_CENTRES = 8  # of the novelty head, since each adds to the upload
_MOST_FURTHER_CENTRES = 24  # for a class as varied as cloud
_STRANGE_FROM = 3.0  # times the squared distance that is usual within a class; about where novel begins


@dataclass(frozen=True)
class Continuation:
    """The new posterior, and what it took. `replayed` scores it against the old on replayed pixels."""

    posterior: SparsePosterior
    changed_weights: int
    difference_bytes: int
    replayed: Scores


def continue_from(
    old: SparsePosterior,
    classes: Sequence[LandClass],
    features: Floats,
    targets: NDArray[np.integer],
    calibration: Calibration | None = None,
    trace: Trace = (),
) -> Continuation:
    """Learn labelled features. `targets` index `classes`, which are the old ones and any new, by id.

    The old posterior is the prior. That alone forgets, being blind to how weights act together, so the
    network also rehearses its own answers on features drawn from its replay mixture. `calibration` replaces
    the old one, and `trace` is that of the labelled pixels.
    """
    known = {each.id for each in old.extractor.description.classes}
    is_old = np.array([each.id in known for each in classes])
    calibration, moved = calibration or old.calibration, np.flatnonzero(is_old).tolist()
    rare = tuple(moved[index] for index in old.calibration.smoothing.rare)
    calibration = replace(calibration, smoothing=replace(calibration.smoothing, rare=rare))
    start = copy.deepcopy(old.network)
    adopt_posterior(start)
    for position in np.flatnonzero(~is_old):
        add_output(start, int(position))
    soft_labels = _soft_labels(old, is_old, features, targets)
    schedule = old.recipe.schedule(_STEPS, len(soft_labels), "cpu", learning_rate=5e-3, kl_weight=_KL_WEIGHT)
    free = copy.deepcopy(start)
    fit(free, soft_labels, replace(schedule, steps=schedule.steps // 2))

    projected = features.shape[1] // (1 + len(old.extractor.context_radii))
    extractor = replace(
        old.extractor,
        description=replace(old.extractor.description, classes=tuple(classes)),
        novelty=old.extractor.novelty and _widened(old.extractor.novelty, features, targets, is_old),
        screen=old.extractor.screen and taught(old.extractor.screen, features[:, :projected], old.recipe),
        traces=(*(old.extractor.traces or ((),)), trace),
    )
    replay = old.replay.joined(ReplayMixture.of(features, old.recipe.seed), _NEW_SHARE)
    base = pack_model(old.flight_network(), old.ranges)
    allowed = UPLOAD_SHARE * len(make_difference(base))
    changes = allowed / _BYTES_PER_CHANGE
    for _ in range(_ATTEMPTS):
        network = _fit_few(
            start, _most_moved(start, free, soft_labels, is_old, int(changes)), soft_labels, schedule
        )
        new = SparsePosterior(extractor, network, calibration, old.ranges, replay, old.recipe)
        new = replace(new, ranges=widened_ranges(old.ranges, new.flight_network(), soft_labels.inputs))
        size = len(make_difference(pack_model(new.flight_network(), new.ranges), base))
        if size <= allowed:
            break
        changes *= max(0.5, 0.85 * allowed / size)

    changed = sum(
        int((after.weight != before.weight).sum())
        for after, before in zip(network.mean_layers(), start.mean_layers(), strict=True)
    )
    replayed = old.replay.draw(_REPLAYED, old.recipe.seed + 1)
    before = np.flatnonzero(is_old)[old.flight_network().logits(replayed).argmax(axis=1)]
    after = new.flight_network().logits(replayed).argmax(axis=1)
    return Continuation(new, changed, size, score(before, after, classes))


def _soft_labels(
    old: SparsePosterior, is_old: NDArray[np.bool_], features: Floats, targets: NDArray[np.integer]
) -> Examples:
    """Replayed features with the old answers, and the new ones, half of them jittered, with labels."""
    random = np.random.default_rng(old.recipe.seed)
    replayed = old.replay.draw(_REPLAYED, old.recipe.seed)
    answers = np.zeros((len(replayed), len(is_old)), np.float32)
    answers[:, is_old] = softmax(
        replace(old.extractor, layers=old.network.mean_layers()).logits(replayed), axis=1
    )
    count = max(len(features), round(_REPLAYED * _NEW_SHARE / (1 - _NEW_SHARE)))
    repeated = np.arange(count) % len(features)
    jitter = random.standard_normal((count, len(old.replay.root))) @ old.replay.root
    fresh = features[repeated] + _JITTER * jitter * (random.random((count, 1)) < 0.5)
    return Examples(
        np.concatenate([replayed, fresh]).astype(np.float32),
        np.concatenate([answers, np.eye(len(is_old), dtype=np.float32)[targets[repeated]]]),
    )


@torch.no_grad()
def _most_moved(
    start: Network, free: Network, soft_labels: Examples, is_old: NDArray[np.bool_], count: int
) -> list[torch.Tensor]:
    """Masks of new classes, and of the weights whose free movement changed their unit's input most."""
    inputs = torch.tensor(soft_labels.inputs[:: max(1, len(soft_labels) // 2000)])
    effects = []
    for before, after in zip(start.layers, free.layers, strict=True):
        effects.append(
            (after.mean_weight() - before.mean_weight()).abs() * inputs.square().mean(dim=0).sqrt()
        )
        inputs = (inputs @ after.mean_weight().T + after.bias).relu()
    effects[-1][torch.tensor(~is_old)] = torch.inf
    ranked = torch.cat([effect.flatten() for effect in effects]).sort(descending=True).values
    return [effect >= ranked[min(count, len(ranked) - 1)] for effect in effects]


def _fit_few(
    start: Network, masks: Sequence[torch.Tensor], soft_labels: Examples, schedule: Schedule
) -> Network:
    network = copy.deepcopy(start)
    hooks = [layer.mean.register_hook(mask.mul) for layer, mask in zip(network.layers, masks, strict=True)]
    fit(network, soft_labels, schedule)
    for hook in hooks:
        hook.remove()
    return network


def _widened(
    head: NoveltyHead, features: Floats, targets: NDArray[np.integer], is_old: NDArray[np.bool_]
) -> NoveltyHead:
    """The head with a centre for each new class, and for the known classes that now look most strange."""
    strange = squared_distances(head, features) > _STRANGE_FROM * head.centres.shape[1]
    groups = [(targets == index) & (strange | ~is_old[index]) for index in np.unique(targets)]
    groups = sorted(filter(np.any, groups), key=lambda group: (is_old[targets[group][0]], -group.sum()))
    count = max(_MOST_NEW_CENTRES, int((~is_old).sum()))
    centres = [head.whitening(features[group]).mean(axis=0) for group in groups[:count]]
    return _covering(_with_centres(head, centres), features)


def _covering(head: NoveltyHead, features: Floats) -> NoveltyHead:
    """The head with the fewest further centres that leave none of the features far from all."""
    limit = _STRANGE_FROM * head.centres.shape[1]
    far = np.unique(features[squared_distances(head, features) > limit], axis=0)
    wider = head
    for count in range(1, min(_MOST_FURTHER_CENTRES, len(far)) + 1):
        clusters = KMeans(count, n_init=1, random_state=0).fit(head.whitening(far))
        wider = _with_centres(head, clusters.cluster_centers_)
        if squared_distances(wider, far).max() <= limit:
            break
    return wider


def _with_centres(head: NoveltyHead, centres: Iterable[Floats]) -> NoveltyHead:
    return replace(head, centres=np.vstack([head.centres, *centres]).astype(np.float32))
