import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from orbayes.ground.bayes import measures


def forecasts(seed, count=300, classes=5):
    generator = np.random.default_rng(seed)
    return generator.dirichlet(np.full(classes, 0.5), count), generator.integers(classes, size=count)


@given(st.integers(0, 1000))
def test_scores_equal_those_of_scikit_learn_and_scipy(seed):
    probabilities, truth = forecasts(seed)
    squared_error = ((probabilities - np.eye(5)[truth]) ** 2).sum(axis=1).mean()
    assert measures.accuracy(probabilities, truth) == metrics.accuracy_score(truth, probabilities.argmax(1))
    assert measures.brier(probabilities, truth) == pytest.approx(squared_error)
    assert measures.log_loss(probabilities, truth) == pytest.approx(metrics.log_loss(truth, probabilities))


@given(st.integers(0, 1000))
def test_auroc_counts_ties_as_scikit_learn_does(seed):
    generator = np.random.default_rng(seed)
    positive = np.arange(60) % 3 == 0
    scores = generator.integers(6, size=60) + positive.astype(float)
    assert measures.auroc(scores, positive) == pytest.approx(metrics.roc_auc_score(positive, scores))


def test_ece_is_the_weighted_gap_over_fifteen_equal_bins():
    probabilities, truth = forecasts(0)
    confidence, right = probabilities.max(1), probabilities.argmax(1) == truth
    bins = [(confidence >= low / 15) & (confidence < (low + 1) / 15) for low in range(15)]
    expected = sum(b.mean() * abs(confidence[b].mean() - right[b].mean()) for b in bins if b.any())
    assert measures.ece(probabilities, truth) == pytest.approx(expected)


def test_reliability_of_chunks_adds_up_to_that_of_the_whole():
    confidence, right = np.array([0.1, 0.55, 0.58, 1.0]), np.array([False, True, False, True])
    merged = measures.reliability(confidence[:2], right[:2], 4) + measures.reliability(
        confidence[2:], right[2:], 4
    )
    assert merged.counts.tolist() == [1, 0, 2, 1]
    assert merged.accuracy == pytest.approx([0, np.nan, 0.5, 1], nan_ok=True)
    assert merged.confidence == pytest.approx([0.1, np.nan, 0.565, 1], nan_ok=True)


def test_accuracy_above_a_confidence_ignores_doubtful_predictions():
    probabilities, truth = np.array([[0.6, 0.4], [0.95, 0.05], [0.2, 0.8]]), np.array([1, 0, 0])
    assert measures.accuracy_above(probabilities, truth, 0.5) == pytest.approx(1 / 3)
    assert measures.accuracy_above(probabilities, truth, 0.7) == 0.5
    assert measures.accuracy_above(probabilities, truth, 0.9) == 1
    assert np.isnan(measures.accuracy_above(probabilities, truth, 0.99))


def test_a_certain_mistake_has_a_finite_log_loss():
    assert np.isfinite(measures.log_loss(np.array([[1.0, 0.0]], np.float32), np.array([1])))
