import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orbayes.ground.bayes.compression import distil, drop_units, drop_weights, variational_dropout
from orbayes.ground.bayes.continual import add_output, adopt_posterior
from orbayes.ground.bayes.designs import SPARSE, Design, build, restore, start_in_doubt, teach
from orbayes.ground.bayes.fitting import Examples, Schedule, fit
from orbayes.ground.bayes.measures import accuracy
from orbayes.ground.bayes.modules.dropout import BlockLogUniformPrior
from orbayes.ground.bayes.modules.posterior import Posterior
from orbayes.ground.bayes.modules.priors import LogUniformPrior
from orbayes.ground.bayes.prediction import estimate, predict
from orbayes.ground.bayes.pruning import prune, prune_by_threshold, prune_connected, prune_to_tolerance
from orbayes.shared.errors import OrbayesError

QUICK = Schedule(steps=150, batch=100, learning_rate=0.02, kl_weight=0.3, variance_rate=10)


@pytest.fixture(scope="module")
def teacher(blobs):
    return teach(Design(hidden=(32, 32)), blobs, replace(QUICK, variance_rate=1), 4)


@pytest.fixture(scope="module")
def dropped(teacher, blobs):
    return variational_dropout(teacher, blobs, QUICK)


def score(network, examples):
    return accuracy(predict(network, examples.inputs, 4).probabilities, examples.targets)


def flat(network, part):
    return torch.cat([getattr(layer, part).detach().flatten() for layer in network.layers]).double().numpy()


@pytest.mark.parametrize(
    ("criterion", "saliency"),
    [
        ("snr", lambda mean, deviation: abs(mean) / deviation),
        ("zero-probability", lambda mean, deviation: -stats.norm(mean, deviation).logpdf(0)),
    ],
)
def test_pruning_keeps_the_most_salient_weights_of_all_layers(dropped, criterion, saliency):
    saliencies = saliency(flat(dropped, "mean"), np.exp(flat(dropped, "log_variance") / 2))
    assert set(np.flatnonzero(flat(prune(dropped, 100, criterion), "mask"))) == set(
        np.argsort(-saliencies)[:100]
    )
    assert dropped.layers[0].mask is None


def test_variational_dropout_drops_most_weights_and_keeps_the_accuracy(dropped, blobs):
    pruned = prune_by_threshold(dropped, 3)
    log_alpha = flat(dropped, "log_variance") - np.log(flat(dropped, "mean") ** 2)
    assert pruned.weights == (log_alpha < 3).sum() < 0.3 * dropped.weights
    assert score(pruned, blobs) > 0.95


def test_pruning_to_a_tolerance_stops_where_the_loss_begins(dropped, blobs):
    pruned = prune_to_tolerance(dropped, blobs, 0.02)
    assert score(pruned, blobs) >= score(dropped, blobs) - 0.02
    assert score(prune(dropped, pruned.weights // 2), blobs) < score(dropped, blobs) - 0.02


@given(st.integers(8, 150), st.integers(0, 100))
def test_connected_pruning_spends_the_allowance_on_connected_units(keep, seed):
    network = build(replace(SPARSE, hidden=(10, 9)), 6, 3, seed=seed)
    pruned = prune_connected(network, keep)
    assert keep - 10 <= pruned.weights <= keep
    for layer, following in zip(pruned.mean_layers(), pruned.mean_layers()[1:], strict=False):
        assert np.array_equal(layer.weight.any(axis=1), following.weight.any(axis=0))


def test_a_unit_without_inputs_leaves_its_constant_in_the_next_bias():
    network, inputs = build(replace(SPARSE, hidden=(4, 4)), 3, 2), torch.randn(5, 3)
    with torch.no_grad():
        network.layers[0].mean[1] = 0
        network.layers[0].bias[1] = 2
    pruned = prune_connected(network, 1000)
    assert not pruned.layers[1].mean_weight()[:, 1].any()
    torch.testing.assert_close(pruned.mean_logits(inputs), network.mean_logits(inputs))


def test_a_sparse_network_meets_its_count_and_survives_storage(dropped, blobs):
    sparse = prune_connected(dropped, 80)
    fit(sparse, blobs, replace(QUICK, kl_weight=0.01))
    assert 70 <= sum(np.count_nonzero(layer.weight) for layer in sparse.mean_layers()) <= 80
    assert score(restore(SPARSE, sparse.arrays()), blobs) == score(sparse, blobs) > 0.95


def test_variational_dropout_keeps_a_regression_a_regression():
    inputs = np.linspace(-1, 1, 100)[:, None]
    teacher = build(Design("deterministic", (8,)), 1, 1, likelihood="homoskedastic")
    dropped = variational_dropout(teacher, Examples(inputs, 2 * inputs[:, 0]), QUICK)
    assert estimate(dropped, np.array([[-0.5], [0.5]])).mean == pytest.approx([-1, 1], abs=0.2)


def test_dropping_units_keeps_the_few_that_matter_though_they_are_not_the_largest():
    """Two units carry the classes through small weights. The others are large, and say nothing."""
    inputs = np.random.default_rng(0).normal(size=(400, 9)).astype(np.float32)
    network = build(Design("deterministic", (16,)), 9, 2)
    first, last = network.layers
    with torch.no_grad():
        first.mean[:, 0], first.mean[:2] = 0, 0
        first.mean[:2, 0] = torch.tensor([1.0, -1.0])
        first.mean[2:] *= 5
        last.mean[:], last.mean[:, :2] = 3, 2 * torch.eye(2)
    examples = Examples(inputs, (inputs[:, 0] < 0).astype(int))
    narrow = drop_units(network, examples, replace(QUICK, learning_rate=0.01), keep=22)
    assert narrow.widths == (9, 2, 2)
    assert (narrow.layers[0].mean.abs().argmax(dim=1) == 0).all()
    assert score(narrow, examples) > 0.95


@pytest.mark.parametrize("block", [1, 4])
def test_dropping_weights_meets_the_count_in_whole_blocks_and_can_be_stored(teacher, blobs, block):
    sparse = drop_weights(teacher, blobs, QUICK, 300, block=block)
    assert 290 <= sparse.weights <= 300
    assert score(restore(SPARSE, sparse.arrays()), blobs) == score(sparse, blobs) > 0.95
    kept = np.concatenate([(each.weight != 0).T.reshape(-1, 4) for each in sparse.mean_layers()[1:]]).sum(
        axis=1
    )
    assert (kept[kept > 0].mean() > 2.5) == (block == 4)


def test_a_block_has_the_divergence_of_weights_that_share_its_dropout_rate():
    means = torch.tensor([[3.0], [4.0], [0.0], [0.0], [0.5]])
    shared = torch.tensor([[2.5], [2.5], [2.5], [2.5], [0.5]])
    log_variance = torch.zeros(5, 1)
    found = BlockLogUniformPrior(4).divergence(Posterior(means, log_variance))
    torch.testing.assert_close(found, LogUniformPrior().divergence(Posterior(shared, log_variance)))


def test_every_way_of_dropping_applies_the_augmentation(teacher, blobs):
    seen = []
    examples = replace(blobs, augment=lambda inputs, _: seen.append(1) or inputs)
    brief = replace(QUICK, steps=3)
    drop_weights(drop_units(teacher, examples, brief, 600), examples, brief, 300)
    assert len(seen) == 6


@pytest.mark.parametrize("method", ["stabilised", "gaussian"])
def test_a_network_that_starts_in_doubt_keeps_its_signal_and_gains_noise(method):
    network, inputs = build(Design(method, (256, 256, 256)), 64, 256), torch.randn(500, 64)
    start_in_doubt(network, 0.5)
    with torch.no_grad():
        outputs, means = network(inputs), network.mean_logits(inputs)
    assert outputs.square().mean() == pytest.approx(2, rel=0.25)
    assert means.square().mean() == pytest.approx(2 / 2**4, rel=0.3)


def test_a_student_imitates_its_teachers_probabilities(teacher, blobs):
    soft = predict(teacher, blobs.inputs).probabilities
    student = distil(Examples(blobs.inputs, soft), (24,), replace(QUICK, steps=300))
    assert np.abs(predict(student, blobs.inputs).probabilities - soft).mean() < 0.01


def test_impossible_pruning_is_refused(dropped):
    with pytest.raises(OrbayesError, match="no path through the network"):
        prune_connected(dropped, 2)
    with pytest.raises(OrbayesError, match="Give a number of weights"):
        prune(dropped, 0.05)
    with pytest.raises(OrbayesError, match="variance for each weight"):
        prune(build(Design("deterministic", (3,)), 2, 2), 3)


def test_the_posterior_as_prior_remembers_what_plain_training_forgets(teacher, blobs):
    one_class = Examples(blobs.inputs[blobs.targets == 0], blobs.targets[blobs.targets == 0])
    remembering = copy.deepcopy(teacher)
    adopt_posterior(remembering)
    forgetting = copy.deepcopy(remembering)
    assert remembering.divergence().item() == pytest.approx(0, abs=1e-3)
    fit(remembering, one_class, replace(QUICK, kl_weight=1))
    fit(forgetting, one_class, replace(QUICK, kl_weight=0))
    assert score(remembering, blobs) > 0.95 > score(forgetting, blobs)


def test_a_new_class_leaves_the_other_logits_as_they_were(dropped, blobs):
    network, inputs = prune_connected(dropped, 100), torch.tensor(blobs.inputs)
    before = network.mean_logits(inputs)
    adopt_posterior(network)
    add_output(network, 1)
    torch.testing.assert_close(network.mean_logits(inputs)[:, [0, 2, 3, 4]], before)
    assert network.divergence().isfinite()
