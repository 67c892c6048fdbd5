import numpy as np
import pytest
import torch
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from torch.distributions import MultivariateNormal

from orbayes.ground.bayes.designs import Design, build, teach
from orbayes.ground.bayes.fitting import Examples, Schedule
from orbayes.ground.bayes.prediction import predict
from orbayes.shared.errors import OrbayesError


@pytest.fixture(scope="module")
def examples():
    inputs, classes = make_classification(200, 5, n_informative=4, n_redundant=1, n_classes=3, random_state=0)
    weights = np.random.default_rng(0).uniform(0.2, 2, 200)
    return Examples(inputs, classes, weights / weights.mean())


@pytest.mark.parametrize("prior_variance", [0.01, 1, 100])
def test_logistic_regression_equals_scikit_learns(examples, prior_variance):
    ours = teach(Design("logistic", prior_variance=prior_variance), examples, Schedule(), 3)
    theirs = LogisticRegression(C=prior_variance, tol=1e-10, max_iter=2000)
    theirs.fit(examples.inputs, examples.targets, examples.weights)
    assert ours.mean_layers()[0].weight == pytest.approx(theirs.coef_, abs=2e-3)
    assert predict(ours, examples.inputs).probabilities == pytest.approx(
        theirs.predict_proba(examples.inputs), abs=1e-3
    )


def test_laplace_predictive_is_that_of_the_inverse_hessian_by_autograd(examples):
    network = teach(Design("bayesian-logistic", prior_variance=0.5), examples, Schedule(), 3)
    inputs = torch.tensor(np.c_[examples.inputs, np.ones(200)])

    def cost(flat):
        parameters = flat.view(3, 6)
        losses = torch.nn.functional.cross_entropy(
            inputs @ parameters.T, torch.tensor(examples.targets), reduction="none"
        )
        return (
            losses @ torch.tensor(examples.weights)
            + (parameters[:, :5] ** 2).sum()
            + 5e-5 * (parameters[:, 5] ** 2).sum()
        )

    (layer,) = network.mean_layers()
    mode = torch.tensor(np.c_[layer.weight, layer.bias]).double().flatten()
    torch.manual_seed(0)
    posterior = MultivariateNormal(mode, precision_matrix=torch.autograd.functional.hessian(cost, mode))
    far = torch.nn.functional.pad(3 * inputs[:8, :5], (0, 1), value=1)
    logits = torch.einsum("skd,nd->snk", posterior.sample((20_000,)).view(-1, 3, 6), far)
    ours = network(far[:, :5].float())
    torch.testing.assert_close(
        ours.variance.double(), (logits - logits.mean(2, keepdim=True)).var(0), rtol=0.05, atol=0
    )
    assert predict(network, far[:, :5].numpy()).probabilities == pytest.approx(
        logits.softmax(2).mean(0).numpy(), abs=0.03
    )


def test_a_covariance_beyond_the_limit_is_refused_before_it_is_made():
    with pytest.raises(OrbayesError, match="limit is 8,192"):
        build(Design("bayesian-logistic"), 4000, 200)
