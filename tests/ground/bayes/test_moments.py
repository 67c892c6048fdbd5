"""Moments, expected likelihoods and predictives against quadrature and Monte Carlo."""

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from torch.distributions import MultivariateNormal, Normal

from orbayes.ground.bayes.designs import Design, build
from orbayes.ground.bayes.modules.layers import GaussianLinear
from orbayes.ground.bayes.modules.likelihoods import Categorical, Regression
from orbayes.ground.bayes.modules.moments import Moments, through_linear, through_relu
from orbayes.ground.bayes.prediction import estimate, predict, probit

DRAWS = 100_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def correlated(units, scale=1.0):
    """One example's moments, and draws from them."""
    root = torch.randn(units, units) * scale / units**0.5
    mean, covariance = torch.randn(units), root @ root.T
    return Moments(mean[None], covariance[None]), MultivariateNormal(mean, covariance).sample((DRAWS,))


@pytest.mark.parametrize(
    ("mean", "variance"), [(0, 1), (-1.5, 0.7), (2, 3), (0.3, 1e-3), (50, 1e-4), (-50, 1)]
)
def test_relu_moments_equal_quadrature(mean, variance):
    density, reach = stats.norm(mean, variance**0.5).pdf, mean + 10 * variance**0.5 * np.array([-1, 1])
    first = integrate.quad(lambda a: max(a, 0) * density(a), *reach)[0]
    second = integrate.quad(lambda a: (max(a, 0) - first) ** 2 * density(a), *reach)[0]
    ours = through_relu(Moments(torch.tensor([[float(mean)]]), torch.tensor([[float(variance)]])))
    assert ours.mean.item() == pytest.approx(first, rel=1e-4, abs=1e-7)
    assert ours.variance.item() == pytest.approx(second, rel=1e-4, abs=1e-7)


def test_relu_covariances_are_near_monte_carlo():
    moments, draws = correlated(12)
    deviation = moments.variance[0].sqrt()
    error = (through_relu(moments).spread[0] - draws.relu().T.cov()) / deviation.outer(deviation)
    assert error.abs().max() < 0.02


def test_moments_through_random_weights_equal_monte_carlo():
    moments, draws = correlated(4)
    mean, variance, bias = torch.randn(3, 4), torch.rand(3, 4), torch.randn(3)
    outputs = (Normal(mean, variance.sqrt()).sample((DRAWS,)) @ draws[..., None])[..., 0] + bias
    ours = through_linear(moments, mean, variance, bias, full=True)
    torch.testing.assert_close(ours.mean[0], outputs.mean(0), atol=0.04, rtol=0)
    torch.testing.assert_close(ours.spread[0], outputs.T.cov(), atol=0.06, rtol=0.03)


def test_diagonal_moments_are_the_diagonal_of_the_full_ones():
    inputs, weights = Moments(torch.randn(2, 4), torch.rand(2, 4)), (torch.randn(3, 4), torch.rand(3, 4))
    full = through_linear(Moments(inputs.mean, inputs.covariance), *weights, torch.zeros(3), full=True)
    torch.testing.assert_close(
        through_linear(inputs, *weights, torch.zeros(3), full=False).spread, full.variance
    )
    torch.testing.assert_close(
        through_linear(inputs, *weights, torch.zeros(3), full=True).spread, full.spread
    )


@pytest.mark.parametrize("estimator", ["weights", "local"])
@torch.no_grad()
def test_both_reparametrisations_draw_the_exact_distribution(estimator):
    layer, inputs = GaussianLinear(5, 3, "gaussian", estimator, initial_variance=0.2), torch.randn(1, 5)
    draws = torch.cat([layer(inputs) for _ in range(3000)])
    standard = (draws - inputs @ layer.mean.T) / (0.2 * inputs.square().sum()).sqrt()
    assert stats.kstest(standard.flatten(), "norm").pvalue > 0.01


@pytest.mark.parametrize(("estimator", "tolerance"), [("moments", 0.3), ("full-moments", 0.05)])
@torch.no_grad()
def test_a_whole_networks_moments_are_near_its_samples(estimator, tolerance):
    design = {"hidden": (48, 48), "initial_variance": 0.01}
    inputs = torch.randn(1, 6)
    draws = build(Design("gaussian", **design), 6, 3)(inputs.expand(30_000, -1))
    ours = build(Design("dvi", estimator=estimator, **design), 6, 3)(inputs)
    torch.testing.assert_close(ours.mean[0], draws.mean(0), atol=tolerance / 2, rtol=0)
    torch.testing.assert_close(ours.variance[0], draws.var(0), atol=0, rtol=tolerance)


@pytest.mark.parametrize(
    ("likelihood", "target", "tolerance"),
    [
        (Categorical(), torch.tensor([[0.0, 0.3, 0.7]]), 0.005),
        (Regression(0.5), torch.tensor([0.4]), 0.02),
        (Regression(None), torch.tensor([0.4]), 0.02),
    ],
)
@torch.no_grad()
def test_expected_log_likelihood_equals_monte_carlo(likelihood, target, tolerance):
    moments, draws = correlated(3, scale=0.5)
    expected = likelihood(draws, target).mean().item()
    assert likelihood(moments, target).item() == pytest.approx(expected, rel=tolerance)
    assert likelihood(moments.mean, target).item() != pytest.approx(expected, rel=tolerance)


def test_likelihoods_at_a_point_equal_torchs():
    outputs, values = torch.randn(5, 2), torch.randn(5)
    noisy = Normal(outputs[:, 0], (outputs[:, 1] / 2).exp())
    torch.testing.assert_close(Regression(None)(outputs, values), -noisy.log_prob(values))
    torch.testing.assert_close(Regression(4.0)(outputs, values), -Normal(outputs[:, 0], 2).log_prob(values))
    shares = torch.rand(5, 2).softmax(1)
    torch.testing.assert_close(
        Categorical()(outputs, shares), torch.nn.CrossEntropyLoss(reduction="none")(outputs, shares)
    )


@pytest.mark.parametrize(("mean", "variance"), [(0.5, 0.1), (2, 4), (-3, 25)])
def test_probit_for_two_classes_is_near_quadrature(mean, variance):
    exact = stats.norm(mean, variance**0.5).expect(special.expit)
    ours = probit(Moments(torch.tensor([[float(mean), 0]]), torch.tensor([[float(variance), 0]])))[
        0, 0
    ].item()
    assert ours == pytest.approx(special.expit(mean / (1 + np.pi * variance / 8) ** 0.5), rel=1e-5)
    assert ours == pytest.approx(exact, abs=0.012)


def test_probit_for_many_classes_is_near_monte_carlo_and_ignores_shared_noise():
    moments, draws = correlated(5, scale=1.5)
    exact = draws.softmax(1).mean(0)
    assert (probit(moments)[0] - exact).abs().max() < 0.06 < (moments.mean[0].softmax(0) - exact).abs().max()
    torch.testing.assert_close(probit(Moments(moments.mean, moments.spread + 9)), probit(moments))


@pytest.mark.parametrize("estimator", ["local", "weights", "moments"])
def test_uncertainty_splits_as_quadrature_says(estimator):
    network = build(Design("gaussian", (), estimator=estimator, initial_variance=1.5), 1, 2)
    gap = stats.norm(np.subtract(*network.mean_layers()[0].weight[:, 0]), 3**0.5)
    aleatoric = gap.expect(lambda a: special.entr(special.expit(a)) + special.entr(special.expit(-a)))
    share = gap.expect(special.expit)
    ours = predict(network, np.ones((1, 1)), samples=3000)
    assert ours.probabilities[0, 0] == pytest.approx(share, abs=0.02)
    assert ours.aleatoric[0] == pytest.approx(aleatoric, abs=0.02)
    assert ours.epistemic[0] == pytest.approx(stats.entropy([share, 1 - share]) - aleatoric, abs=0.02)


@pytest.mark.parametrize("estimator", ["local", "moments"])
def test_regression_variance_splits_into_noise_and_doubt(estimator):
    design = Design("gaussian", (), estimator=estimator, initial_variance=0.1)
    network = build(design, 1, 2, likelihood="heteroskedastic")
    slope, noise_slope = network.mean_layers()[0].weight[:, 0]
    ours = estimate(network, np.full((1, 1), 2.0), samples=3000)
    assert ours.mean[0] == pytest.approx(2 * slope, abs=0.04)
    assert ours.epistemic[0] == pytest.approx(0.4, rel=0.08)
    assert ours.aleatoric[0] == pytest.approx(
        stats.lognorm(0.4**0.5, scale=np.exp(2 * noise_slope)).mean(), rel=0.05
    )
