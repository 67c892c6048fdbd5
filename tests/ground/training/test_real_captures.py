"""Real captures that training never saw, on which one kind of ground can pass for another."""

import numpy as np
import pytest

from orbayes.flight import Model, classify
from orbayes.ground import train
from orbayes.ground.training.recipe import quick_recipe
from rigs.class_ids import class_ids
from rigs.real_tasks import TASKS


@pytest.mark.usefixtures("reference_data")
@pytest.mark.parametrize(
    ("task", "least"), [("Oak and pine", 0.7), ("Field spectra", 0.5), ("Slovenia", 0.84)]
)
def test_another_site_instrument_or_date_is_mostly_right_and_not_much_surer(tmp_path, task, least):
    (fold,) = TASKS[task]()
    recipe = quick_recipe().changed(student=False)
    model = Model.load(train(fold.training_set(), tmp_path, recipe, report=False, progress=False).sparse)
    ids = class_ids(model)
    found = [(classify(model, test.cube), test.ids) for test in fold.tests]
    right = np.concatenate([(ids[each.labels] == truth)[truth > 0] for each, truth in found]).mean()
    confidence = np.concatenate([each.confidence[truth > 0] for each, truth in found]).mean()
    assert right > least
    assert confidence < right + 0.15
