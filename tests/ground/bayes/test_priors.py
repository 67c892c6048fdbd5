"""Each divergence, and its gradient, against torch.distributions or quadrature."""

import math
from typing import get_args

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats
from torch.distributions import Normal, kl_divergence

from orbayes.ground.bayes.modules import priors
from orbayes.ground.bayes.modules.posterior import Posterior
from orbayes.ground.bayes.modules.stabilising import Form, StabilisingPrior


@pytest.fixture(params=["dense", "pruned"])
def weights(request):
    """Means, log variances and a mask."""
    torch.manual_seed(0)
    mean = (0.2 * torch.randn(6, 20, dtype=torch.float64)).requires_grad_()
    log_variance = (torch.randn(6, 20, dtype=torch.float64) - 3).requires_grad_()
    return mean, log_variance, (torch.rand(6, 20) < 0.6).double() if request.param == "pruned" else None


def posterior_of(mean, log_variance, mask=None):
    return Posterior(mean if mask is None else mean * mask, log_variance, mask)


def kept(values, mask):
    return values.flatten() if mask is None else values[mask > 0]


def normal(mean, variance):
    return Normal(mean, torch.as_tensor(variance, dtype=torch.float64).sqrt())


def assert_same_value_and_gradient(ours, theirs, weights):
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(value, weights[:2], materialize_grads=True) for value in (ours, theirs)]
    torch.testing.assert_close(*gradients)


def divergence_from(prior, weights):
    mean, log_variance, mask = weights
    return kept(kl_divergence(normal(mean, log_variance.exp()), prior), mask).sum()


def test_gaussian_divergence_equals_torchs(weights):
    ours = priors.GaussianPrior(0.3).divergence(posterior_of(*weights))
    assert_same_value_and_gradient(ours, divergence_from(normal(0, 0.3), weights), weights)


def test_divergence_from_an_earlier_posterior_equals_torchs(weights):
    mean, variance = torch.randn(6, 20).double(), torch.rand(6, 20).double() + 0.1
    ours = priors.RememberedPrior(mean, variance).divergence(posterior_of(*weights))
    assert_same_value_and_gradient(ours, divergence_from(normal(mean, variance), weights), weights)


def test_empirical_bayes_has_the_gradient_of_the_bound_with_its_optimum_put_in(weights):
    mean, log_variance, mask = weights
    best = kept(mean**2 + log_variance.exp(), mask).mean()
    ours = priors.EmpiricalBayesPrior().divergence(posterior_of(*weights))
    assert_same_value_and_gradient(ours, divergence_from(normal(0, best), weights), weights)


def test_ard_is_empirical_bayes_for_each_weight(weights):
    mean, log_variance, _ = weights
    theirs = divergence_from(normal(0, mean**2 + log_variance.exp()), weights)
    assert_same_value_and_gradient(
        priors.RelevancePrior().divergence(posterior_of(*weights)), theirs, weights
    )


@pytest.mark.parametrize(
    ("prior", "log_hyperprior"),
    [
        (priors.EmpiricalBayesPrior(), lambda variance: 0),
        (priors.InverseGammaPrior(), stats.invgamma(1, scale=10).logpdf),
    ],
)
def test_empirical_bayes_finds_the_variance_that_a_search_finds(weights, prior, log_hyperprior):
    def cost(variance):
        return divergence_from(normal(0, variance), weights).item() - log_hyperprior(variance)

    searched = optimize.minimize_scalar(cost, bounds=(1e-3, 5), options={"xatol": 1e-9}).x
    assert prior.best_variance(posterior_of(*weights)) == pytest.approx(searched, rel=1e-4)


def test_empirical_bayes_in_the_forward_pass_multiplies_the_two_densities():
    posterior = posterior_of(torch.tensor([[0.5, -0.1]]), torch.tensor([[0.2, 0.05]]).log())
    mean, variance = priors.EmpiricalBayesPrior(in_forward_pass=True)(posterior)
    grid = np.linspace(-5, 5, 20001)
    product = stats.norm(0.5, 0.2**0.5).pdf(grid) * stats.norm(0, (0.51 / 2) ** 0.5).pdf(grid)
    expected = np.average(grid, weights=product)
    assert mean[0, 0].item() == pytest.approx(expected, rel=1e-5)
    assert variance[0, 0].item() == pytest.approx(
        np.average((grid - expected) ** 2, weights=product), rel=1e-5
    )


def test_scale_mixture_equals_torchs_mixture_on_the_same_draw(weights):
    mean, log_variance, mask = weights
    shares = torch.distributions.Categorical(torch.tensor([0.25, 0.75]).double())
    mixture = torch.distributions.MixtureSameFamily(shares, normal(torch.zeros(2), [1.5, 0.01]))
    torch.manual_seed(1)
    ours = priors.ScaleMixturePrior(1.5, 0.01, 0.25).divergence(posterior_of(*weights))
    torch.manual_seed(1)
    posterior = normal(mean, log_variance.exp())
    theirs = kept(-posterior.entropy() - mixture.log_prob(posterior.rsample()), mask).sum()
    assert_same_value_and_gradient(ours, theirs, weights)


@pytest.mark.parametrize("log_alpha", [-6, -2, 0, 1, 3, 6])
def test_log_uniform_divergence_is_within_a_hundredth_of_quadrature(log_alpha):
    deviation = math.exp(log_alpha / 2)

    def integrand(noise):
        return math.log(abs(noise)) * math.exp(-(((noise - 1) / deviation) ** 2) / 2)

    reach = (1 - 9 * deviation, 1 + 9 * deviation)
    expected_log = integrate.quad(integrand, *reach, points=[0, 1], limit=200)[0] / (
        deviation * math.tau**0.5
    )
    # The constant is the one that makes the divergence vanish as the dropout rate grows.
    exact = expected_log - log_alpha / 2 + (np.euler_gamma + math.log(2)) / 2
    posterior = posterior_of(torch.tensor([[0.3]]), torch.tensor([[log_alpha + math.log(0.09)]]))
    assert priors.LogUniformPrior().divergence(posterior).item() == pytest.approx(exact, abs=0.01)


def test_log_uniform_gradient_equals_finite_differences(weights):
    def divergence(mean, log_variance):
        return priors.LogUniformPrior().divergence(posterior_of(mean, log_variance, weights[2]))

    assert torch.autograd.gradcheck(divergence, weights[:2], fast_mode=True)


@pytest.mark.parametrize("form", ["second-moment", "empirical-bayes"])
def test_stabilising_divergence_is_that_of_the_product_from_a_fixed_prior(weights, form):
    mean, log_variance, mask = weights
    prior, variance = StabilisingPrior(form), log_variance.exp()
    shrink = prior.shrink(posterior_of(*weights))
    prior_variance = (variance * shrink / (1 - shrink)).detach()
    product = normal(mean.detach(), 1 / (1 / variance + 1 / prior_variance))
    theirs = kept(kl_divergence(product, normal(mean.detach(), prior_variance)), mask).sum()
    assert_same_value_and_gradient(prior.divergence(posterior_of(*weights)), theirs, weights)


def test_printed_form_is_the_product_with_the_prior_of_the_thesis(weights):
    mean, log_variance = (values.detach() for values in weights[:2])
    variance = log_variance.exp()
    gamma, summed = (2 - (1 - 1 / math.pi) * mean.sum(1) ** 2).abs(), variance.sum(1)
    prior_variance = (summed * gamma / (summed - gamma)).abs()[:, None] / 20
    _, ours = StabilisingPrior("printed")(posterior_of(mean, log_variance))
    torch.testing.assert_close(ours, variance * prior_variance / (variance + prior_variance))


@pytest.mark.parametrize(("form", "share"), [("second-moment", 1), ("empirical-bayes", 1 - 1 / math.pi)])
def test_a_noisy_unit_is_brought_to_a_gain_of_two(weights, form, share):
    mean, variance = StabilisingPrior(form)(posterior_of(weights[0], weights[1] + 4))
    torch.testing.assert_close(share * (mean**2).sum(1) + variance.sum(1), torch.full((6,), 2.0).double())


@pytest.mark.parametrize("form", get_args(Form))
def test_a_regulariser_adds_its_own_divergence(weights, form):
    posterior, regulariser = posterior_of(*weights), priors.GaussianPrior(0.1)
    apart = StabilisingPrior(form).divergence(posterior) + regulariser.divergence(posterior)
    torch.testing.assert_close(StabilisingPrior(form, regulariser).divergence(posterior), apart)
