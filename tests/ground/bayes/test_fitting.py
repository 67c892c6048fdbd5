from dataclasses import replace

import numpy as np
import pytest
import torch

from orbayes.ground.bayes.choices import ESTIMATORS, METHODS, PRIORS
from orbayes.ground.bayes.designs import Design, build, restore, teach
from orbayes.ground.bayes.fitting import Diverged, Examples, Schedule, fit
from orbayes.ground.bayes.measures import accuracy
from orbayes.ground.bayes.modules.layers import GaussianLinear
from orbayes.ground.bayes.modules.likelihoods import Regression
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.prediction import estimate, predict
from orbayes.shared.errors import OrbayesError

QUICK = Schedule(steps=100, batch=64, learning_rate=0.03, kl_weight=0.1)
NETWORKS = [
    *(Design(method, (32,)) for method in METHODS if "logistic" not in method),
    *(Design("gaussian", (32,), prior=prior) for prior in PRIORS),
    *(Design("bayes-by-backprop", (24,), estimator=estimator) for estimator in ESTIMATORS),
]


@pytest.mark.parametrize("design", NETWORKS, ids=lambda d: f"{d.method}-{d.prior}-{d.estimator}")
def test_every_method_prior_and_estimator_learns_a_nonlinear_task(blobs, design):
    network = teach(design, blobs, QUICK, 4)
    assert accuracy(predict(network, blobs.inputs).probabilities, blobs.targets) > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_a_network_comes_back_from_its_arrays(blobs, method):
    network = teach(Design(method, (5, 6)), blobs, replace(QUICK, steps=3), 4)
    again = restore(Design(method), network.arrays())
    assert np.array_equal(
        predict(again, blobs.inputs).probabilities, predict(network, blobs.inputs).probabilities
    )


def test_arrays_of_another_method_are_refused():
    with pytest.raises(OrbayesError, match="not those of a dvi network"):
        restore(Design("dvi"), build(Design("deterministic", (3,)), 2, 2).arrays())


def test_the_loop_finds_the_exact_posterior_of_a_conjugate_model():
    inputs = np.tile([[1.0], [-1.0]], (10, 1))
    values = 2 * inputs[:, 0]
    design = Design("gaussian", (), estimator="moments", prior_variance=0.1)
    network = build(design, 1, 1)
    network.likelihood = Regression(0.5).requires_grad_(False)
    fit(network, Examples(inputs, values), Schedule(steps=400, batch=20, learning_rate=0.1))
    precision = 1 / 0.1 + 20 / 0.5
    assert network.layers[0].mean.item() == pytest.approx(2 * 20 / 0.5 / precision, rel=1e-3)
    assert network.layers[0].log_variance.exp().item() == pytest.approx(1 / precision, rel=1e-2)


def test_the_seed_alone_decides_the_result_and_global_state_is_untouched(blobs):
    def trained(seed):
        schedule = replace(QUICK, steps=5, mixup=0.2, input_noise=0.1, seed=seed)
        return teach(Design(hidden=(8,)), blobs, schedule, 4).mean_layers()[0].weight

    first = trained(1)
    torch.rand(3)
    state = torch.get_rng_state()
    assert np.array_equal(first, trained(1))
    assert not np.array_equal(first, trained(2))
    assert torch.equal(state, torch.get_rng_state())
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    ("targets", "weights", "temperature", "expected"),
    [
        (np.array([0, 1]), np.array([3.0, 1.0]), 1, 0.75),
        (np.array([[0.8, 0.2], [0.6, 0.4]]), None, 1, 0.7),
        (np.array([[0.75, 0.25], [0.75, 0.25]]), None, 2, 0.9),
    ],
)
def test_weights_soft_labels_and_temperature_set_the_optimum(targets, weights, temperature, expected):
    schedule = Schedule(steps=150, learning_rate=0.1, temperature=temperature)
    network = teach(Design("deterministic", ()), Examples(np.zeros((2, 1)), targets, weights), schedule, 2)
    assert predict(network, np.zeros((1, 1))).probabilities[0, 0] == pytest.approx(expected, abs=0.01)


def test_a_network_learns_the_augmented_inputs_and_the_examples_stay_as_they_were(blobs):
    def mirrored(batch, generator):
        batch[:, 0] *= -1
        return batch + 0.01 * torch.randn(batch.shape, generator=generator)

    before, mirror = blobs.inputs.copy(), np.array([-1, *[1] * 7])
    network = teach(Design("deterministic", (32,)), replace(blobs, augment=mirrored), QUICK, 4)
    assert np.array_equal(blobs.inputs, before)
    assert accuracy(predict(network, blobs.inputs * mirror).probabilities, blobs.targets) > 0.9
    assert accuracy(predict(network, blobs.inputs).probabilities, blobs.targets) < 0.6


def test_progress_counts_every_step_and_frozen_layers_stay(blobs):
    network, seen = build(Design(hidden=(8,)), 8, 4), []
    before = network.mean_layers()
    network.layers[0].requires_grad_(False)
    fit(network, blobs, replace(QUICK, steps=3, weight_decay=0.1), lambda *count: seen.append(count))
    assert seen == [(1, 3), (2, 3), (3, 3)]
    assert np.array_equal(network.mean_layers()[0].weight, before[0].weight)
    assert not np.array_equal(network.mean_layers()[1].weight, before[1].weight)


def test_the_stabilising_prior_trains_a_deep_noisy_network_that_is_otherwise_at_chance(blobs):
    def score(prior):
        design = Design("gaussian", (48,) * 6, prior=prior, initial_variance=0.5)
        network = teach(design, blobs, replace(QUICK, learning_rate=0.01), 4)
        return accuracy(predict(network, blobs.inputs).probabilities, blobs.targets)

    assert score("stabilising") > 0.9
    assert score("gaussian") < 0.4


def test_heteroskedastic_regression_finds_where_the_noise_is():
    generator = np.random.default_rng(0)
    inputs = generator.uniform(-1, 1, (500, 1))
    values = inputs[:, 0] + np.where(inputs[:, 0] > 0, 0.5, 0.1) * generator.normal(size=500)
    network = build(Design("dvi", (16,)), 1, 2, likelihood="heteroskedastic")
    fit(network, Examples(inputs, values), replace(QUICK, steps=300))
    found = estimate(network, np.array([[-0.6], [0.6]]))
    assert found.mean == pytest.approx([-0.6, 0.6], abs=0.1)
    assert np.sqrt(found.aleatoric) == pytest.approx([0.1, 0.5], rel=0.35)


def test_an_exploding_network_is_reported_with_its_cure(blobs):
    with pytest.raises(Diverged, match="stabilising prior"):
        teach(Design("gaussian", (64,) * 30, initial_variance=10), blobs, QUICK, 4)


def line(outputs, likelihood="categorical"):
    return Network([GaussianLinear(1, outputs)], likelihood)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Design("bnn"), "no method 'bnn'. Choose from stabilised"),
        (lambda: Design(prior="flat"), "no prior 'flat'"),
        (lambda: Design(estimator="exact"), "no estimator 'exact'"),
        (lambda: Design("deterministic", prior="gaussian"), "deterministic has no prior"),
        (lambda: Design("dvi", (512,), estimator="full-moments"), "from 1 to 256"),
        (lambda: Schedule(learning_rate=float("nan")), "learning_rate is nan"),
        (lambda: Examples(np.zeros((3, 2)), np.zeros(2)), "2 targets for 3 examples"),
        (lambda: Examples(np.full((1, 2), np.nan), np.zeros(1)), "inputs are not finite"),
        (lambda: teach(Design(hidden=()), Examples(np.zeros((1, 2)), np.array([2])), QUICK, 2), "0 to 1"),
        (lambda: fit(line(2), Examples(np.zeros((1, 1)), np.array([0.5])), QUICK), "not class indices"),
        (lambda: fit(line(2), Examples(np.zeros((1, 1)), np.ones((1, 1))), QUICK), "or 2 probabilities"),
        (lambda: fit(line(1, "homoskedastic"), Examples(*np.zeros((2, 5, 1))), QUICK), "in a flat array"),
        (lambda: Examples(np.zeros((1, 1)), np.zeros(1), np.zeros(1)), "negative or all 0"),
        (lambda: line(1, "heteroskedastic"), "Give it 2 for the heteroskedastic"),
        (lambda: Network([GaussianLinear(1, 2), torch.nn.Linear(2, 2)]), "takes only GaussianLinear"),
        (lambda: GaussianLinear(1, 2, "flat"), "no prior 'flat'"),
        (lambda: predict(line(2), np.zeros((4, 3))), r"Give \(examples, 1\)"),
        (lambda: predict(line(1, "homoskedastic"), np.zeros((4, 1))), "Use estimate"),
        (lambda: predict(line(2), np.zeros((4, 1)), device="gpu"), "no device 'gpu'"),
    ],
)
def test_a_bad_choice_is_named(make, message):
    with pytest.raises(OrbayesError, match=message):
        make()
