import numpy as np
import pytest

from orbayes.ground import evaluate_maps
from orbayes.shared import OrbayesError
from tests.ground.maps.fields import answer, orbayes, save_tif

# Olofsson et al. (2014), table 8: the map's classes in rows, with their pixels of 30 m.
COUNTS = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
MAPPED = [200_000, 150_000, 3_200_000, 6_450_000]


def pairs(estimates):
    return np.array([(each["value"], each["value"] - each["low"]) for each in estimates])


def test_the_estimates_are_those_of_olofssons_worked_example(desk):
    mapped = np.repeat(np.arange(1, 5, dtype=np.uint8), MAPPED)
    labels = np.zeros_like(mapped)
    for start, counts in zip(np.cumsum([0, *MAPPED]), COUNTS, strict=False):
        labels[start : start + sum(counts)] = np.repeat([1, 2, 3, 4], counts)
    save_tif("m.tif", mapped.reshape(4000, 2500))
    save_tif("l.tif", labels.reshape(4000, 2500))
    told = answer("evaluate m.tif --labels l.tif --sample stratified")["estimates"]
    hectares, recall, precision = (
        pairs(each[name] for each in told["classes"]) for name in ("hectares", "recall", "precision")
    )
    published = [[21_158, 6_158], [11_686, 3_756], [285_770, 15_510], [581_386, 16_282]]
    np.testing.assert_array_equal(hectares.round(), published)
    np.testing.assert_array_equal(precision.round(2), [[0.88, 0.07], [0.73, 0.1], [0.93, 0.04], [0.96, 0.02]])
    np.testing.assert_array_equal(recall[:, 0].round(2), [0.75, 0.85, 0.93, 0.96])
    np.testing.assert_array_equal(recall[[0, 2], 1].round(2), [0.21, 0.03])
    np.testing.assert_array_equal(pairs([told["accuracy"]]).round(2), [[0.95, 0.02]])


def test_a_stratum_without_labels_is_refused_unless_the_sample_is_random(desk):
    np.save("m.npy", [[1] * 19 + [2]])
    np.save("l.npy", [[1] * 6 + [2] * 4 + [0] * 10])
    with pytest.raises(OrbayesError, match="0 labels lie where the map says 'Class 2'"):
        evaluate_maps("m.npy", "l.npy", sample="stratified")
    share = evaluate_maps("m.npy", "l.npy", sample="random").estimates.classes[1].share
    assert (share.value, share.high) == pytest.approx((0.4, 0.4 + 1.96 * np.sqrt(0.24 / 9)))
    assert (
        "40.0% (8.0% to 72.0%)"
        in orbayes("evaluate m.npy --labels l.npy --sample random --report r.html").stdout
    )
