import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.crs import CRS
from sklearn import metrics

from orbayes.flight import NO_DATA, UNKNOWN
from orbayes.ground.evaluation.scores import score
from orbayes.ground.maps.areas import pixel_areas
from orbayes.ground.scenes import Grid
from orbayes.shared import LandClass
from orbayes.shared.navigation.earth import normals_at

CLASSES = tuple(LandClass(number, str(number), "#000000") for number in range(4))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=60))
def test_scores_are_scikit_learn_s(pairs):
    truth, predicted = np.array(pairs).T
    scores = score(truth, predicted, CLASSES)
    json.dumps(scores.as_json(), allow_nan=False)
    with warnings.catch_warnings(action="ignore"):
        kappa = metrics.cohen_kappa_score(truth, predicted)
        assert scores.mean_recall == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
        assert scores.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
        by_class = metrics.precision_recall_fscore_support(
            truth, predicted, labels=range(4), zero_division=np.nan
        )
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores.kappa == (None if np.isnan(kappa) else pytest.approx(kappa, abs=1e-12))
    assert (scores.confusion == metrics.confusion_matrix(truth, predicted, labels=range(4))).all()
    ours = np.array([(row.precision, row.recall, row.f1, row.labelled) for row in scores.per_class], float)
    np.testing.assert_allclose(ours.T, by_class)


def test_scores_of_two_parts_add_up_to_those_of_the_whole():
    random = np.random.default_rng(0)
    probabilities, truth = random.dirichlet([0.5] * 4, 500), random.integers(4, size=500)
    whole, first, second = (
        score(truth[part], probabilities[part].argmax(axis=1), CLASSES, probabilities[part])
        for part in (slice(None), slice(120), slice(120, None))
    )
    assert (first + second).brier == pytest.approx(metrics.brier_score_loss(truth, probabilities))
    assert (first + second).log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    assert (first + second).ece == pytest.approx(whole.ece)


def test_unknown_is_an_error_and_no_data_is_not_scored():
    scores = score(np.array([0, 0, 1, 1, -1]), np.array([0, UNKNOWN, NO_DATA, 1, 2], np.uint8), CLASSES)
    assert (scores.pixels, scores.no_data, scores.accuracy) == (3, 1, 2 / 3)
    assert [row.recall for row in scores.per_class] == [0.5, 1, None, None]


@pytest.mark.parametrize(
    ("epsg", "transform", "square_metres"),
    [
        (32633, Affine(30, 0, 400_000, 0, -30, 5_800_000), 900),
        (2264, Affine(100, 0, 2_000_000, 0, -100, 700_000), (100 * 1200 / 3937) ** 2),  # in US survey feet
        (4326, Affine(0.001, 0, 10, 0, -0.001, 60), 55.800 * 111.412),  # WGS 84's degrees at 60° north
        (3857, Affine(10, 0, 0, 0, -10, 8_399_738), 25.084),  # Web Mercator there is twice too large each way
    ],
)
def test_a_pixel_s_area_is_that_on_the_ground(epsg, transform, square_metres):
    grid = Grid(2, 3, transform, CRS.from_epsg(epsg))
    np.testing.assert_allclose(pixel_areas(grid)(grid.whole), np.full((2, 3), square_metres), rtol=2e-4)


def test_one_row_of_a_swath_has_no_areas():
    normals = normals_at(*np.meshgrid([10, 10.1, 10.2], [50, 50.1]))
    swath = Grid(2, 3).as_swath(normals.__getitem__)
    assert pixel_areas(swath)(swath.whole).all()
    assert pixel_areas(swath.window(np.s_[1:2, 0:3])) is None
