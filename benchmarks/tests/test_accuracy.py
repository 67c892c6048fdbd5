import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.learners import LEARNERS
from benchmarks.accuracy.tally import Tally, lead_interval
from benchmarks.scenes import TestScene
from orbayes.ground.bayes import measures


def test_pooled_tallies_give_the_measures_of_all_their_pixels():
    random = np.random.default_rng(0)
    labels, maps = random.integers(-1, 3, (2, 25, 31)), random.dirichlet([1, 1, 1], (2, 25, 31))
    parts = [Tally.of([TestScene(None, each, "")], [scene]) for each, scene in zip(labels, maps, strict=True)]
    found = Tally.pooled([Tally.from_json(part.as_json()) for part in parts]).percentages()
    truth, probabilities = labels[labels >= 0], maps[labels >= 0]
    assert found == pytest.approx(
        {
            "accuracy": 100 * measures.accuracy(probabilities, truth),
            "recall": 100 * balanced_accuracy_score(truth, probabilities.argmax(axis=1)),
            "brier": 100 * measures.brier(probabilities, truth),
            "ece": 100 * measures.ece(probabilities, truth),
        }
    )


def test_the_interval_is_that_of_the_blocks_and_not_of_their_pixels():
    scene, right = TestScene(None, np.zeros((200, 200), int), ""), np.tile([1.0, 0.0], (200, 200, 1))
    half_right = np.where(np.arange(200)[:, None, None] < 100, right, 1 - right)
    low, high = lead_interval([Tally.of([scene], [right])], Tally.of([scene], [half_right]))
    margin = 1.96 * 50 / np.sqrt(400)
    assert (low, high) == pytest.approx((50 - margin, 50 + margin), abs=0.5)


def test_the_svm_peer_answers_as_scikit_learns_own_does():
    random = np.random.default_rng(0)
    classes = random.integers(4, size=600)
    inputs = 2 * np.eye(4)[classes] + random.normal(size=(600, 4))
    ours = LEARNERS["RBF SVM"].fit(inputs[:300], classes[:300], 10, 1)(inputs[300:]).argmax(axis=1)
    theirs = SVC(C=10).fit(inputs[:300], classes[:300]).predict(inputs[300:])
    assert (ours == theirs).mean() > 0.97


def test_the_quick_study_writes_its_page_and_does_not_repeat_a_cell(reference_data, tmp_path):
    arguments = ["models", "peers", "--quick", "--cache", str(tmp_path)]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    assert "| Sentinel-2 (4), only 8 peers run | RBF SVM" in (tmp_path / "results.md").read_text()
    assert "3 of 3 cells are done" in CliRunner().invoke(main, arguments).stderr
