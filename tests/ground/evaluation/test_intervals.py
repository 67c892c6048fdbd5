import numpy as np
import pytest
from scipy import ndimage, stats

from orbayes.ground import load_indian_pines
from orbayes.ground.evaluation.faults import missed_classes, overconfidence
from orbayes.ground.evaluation.intervals import mean_difference, proportion, spatial_groupings
from orbayes.ground.evaluation.scores import score
from orbayes.shared import LandClass


def test_independent_pixels_get_the_textbook_intervals():
    flags, alone = np.arange(200) < 170, [np.arange(200)]
    found, exact = proportion(flags, alone), stats.binomtest(170, 200).proportion_ci()
    assert (found.low, found.high) == pytest.approx(tuple(exact), abs=3e-4)
    values = np.random.default_rng(0).uniform(-0.5, 0.5, 200)
    found, exact = mean_difference(values, alone), stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(exact))


RATES = {
    "somewhat": lambda random, units: random.beta(16, 4, units),
    "much": lambda random, units: random.beta(1.6, 0.4, units),
    "wholly": lambda random, units: random.random(units) < 0.8,
}


def pixels_that_err(by):
    """The groupings that `qualify` would find in Indian Pines' labels, and the units that truly err."""
    labels = load_indian_pines().labels
    fields = sum(ndimage.label(labels == number)[0] for number in range(1, 17)) * 17 + labels
    kept = np.random.default_rng(0).random(labels.shape) < {"sampled field": 0.1, "capture": 0.1}.get(by, 1)
    rows, columns = np.nonzero(labels * kept)
    frames = np.zeros_like(rows)
    if by == "capture":  # ten, of 100 to 1,000 labels
        chosen = np.concatenate([np.arange(0, len(rows), step) for step in range(1, 11)])
        frames, rows, columns = np.cumsum(chosen == 0) - 1, rows[chosen], columns[chosen]
    groupings = spatial_groupings(frames, rows, columns, labels[rows, columns])
    units = {
        "block": (rows + 5) // 16 * 20 + (columns + 3) // 16,
        "uneven block": np.log2(rows + 1).astype(int) * 20 + np.log2(columns + 1).astype(int),
        "capture": frames,
    }.get(by, fields[rows, columns])
    return groupings + [frames] * (by == "capture"), units


@pytest.mark.parametrize("how", RATES)
@pytest.mark.parametrize("by", ["block", "uneven block", "field", "sampled field", "capture"])
def test_intervals_cover_the_truth_however_pixels_err_together(by, how):
    random, (groupings, units) = np.random.default_rng(0), pixels_that_err(by)
    samples = (random.random(len(units)) < RATES[how](random, units.max() + 1)[units] for _ in range(400))
    found = [proportion(flags, groupings) for flags in samples]
    assert np.mean([each.low <= 0.8 <= each.high for each in found]) >= 0.92


def test_intervals_stay_narrow_where_pixels_err_alone():
    groupings, units = pixels_that_err("field")
    flags = np.random.default_rng(0).random(len(units)) < 0.8
    found, exact = proportion(flags, groupings), stats.binomtest(flags.sum(), len(flags)).proportion_ci()
    assert found.high - found.low < 2 * (exact.high - exact.low)


def test_one_block_of_right_pixels_proves_little():
    assert proportion(np.ones(500, bool), [np.zeros(500, int)]).low == pytest.approx(0.025)
    assert mean_difference(np.full(500, 0.5), [np.zeros(500, int)]).low == -1


def test_no_unit_spans_two_frames():
    frames, rows, columns = np.indices((2, 64, 64)).reshape(3, -1)
    groupings = spatial_groupings(frames, rows, columns, rows // 32)
    assert [each.max() + 1 for each in groupings] == [4, 8, 32]


def test_high_accuracy_does_not_hide_a_missed_class_or_overconfidence():
    classes = [
        LandClass(1, "sea", "#000000"),
        LandClass(2, "ice", "#ffffff"),
        LandClass(3, "ship", "#ff0000"),
    ]
    truth = np.repeat([0, 1, 2], [900, 95, 5])
    scores = score(truth, np.zeros(1000, np.uint8), classes, np.tile([0.99, 0.01, 0], (1000, 1)))
    (missed,), (overconfident,) = missed_classes(scores, "pixels"), overconfidence(scores, "pixels")
    assert "'ice' in 0 of its 95 pixels" in missed
    assert "99.0% confident but 90.0% right" in overconfident
