import numpy as np
import pytest
import torch
from click.testing import CliRunner

from benchmarks.bayesian.__main__ import main
from benchmarks.bayesian.answers import Answers, Difference
from benchmarks.bayesian.magnitude import lamp
from orbayes.ground.bayes import measures

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(-1, 3, (40, 45))


def guesses(skill):
    found = RANDOM.dirichlet([1, 1, 1], LABELS.shape) + skill * np.eye(3)[LABELS]
    return found / found.sum(axis=-1, keepdims=True)


def test_answers_give_the_measures_of_their_pixels():
    scene = guesses(0.3)
    found, truth = scene[LABELS >= 0], LABELS[LABELS >= 0]
    right = found.argmax(axis=1) == truth
    expected = right.mean(), measures.brier(found, truth), measures.auroc(found.max(axis=1), right)
    stored = Answers.from_json(Answers.of(LABELS, [scene]).as_json())
    assert stored.measures() == pytest.approx(100 * np.array(expected), abs=0.01)


@pytest.mark.parametrize(
    ("skills", "verdict"), [((0.6, 0.6, 0.6), "win"), ((0.1, 0.1, 0.1), "loss"), ((0.8, 0.8, 0.2), "tie")]
)
def test_a_lead_counts_only_if_it_holds_over_seeds(skills, verdict):
    ours, peers = ([Answers.of(LABELS, [guesses(skill)]) for skill in each] for each in (skills, [0.3] * 3))
    assert Difference.between(ours, peers).verdicts[:2] == [verdict] * 2


def test_lamp_divides_each_square_by_those_that_are_no_smaller():
    torch.testing.assert_close(lamp(torch.tensor([[1.0, 6.0, 3.0]])), torch.tensor([[0.1, 1.0, 1 / 3]]))


def test_the_quick_study_writes_its_page(reference_data, tmp_path):
    CliRunner().invoke(main, ["--quick", "--cache", str(tmp_path)], catch_exceptions=False)
    page = (tmp_path / "bayesian.md").read_text()
    assert page.count("| Magnitude |") == 1
    assert page.count("| Deterministic |") == 3
