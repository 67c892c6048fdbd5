import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.training.budget import Budget
from orbayes.ground.training.recipe import Recipe, quick_recipe
from orbayes.ground.training.stages.projection import choose_bands, fit_projection
from orbayes.shared import Band, Description, LandClass, OrbayesError


def described(bands, classes):
    return Description((Band(),) * bands, tuple(LandClass(i, str(i), "#000000") for i in range(classes)))


@given(
    st.integers(1, 300), st.integers(2, 20), st.sampled_from([None, 0.002, 0.01, 0.03, 0.5]), st.booleans()
)
def test_the_default_teachers_budget_is_within_the_density_and_leaves_room_for_layers(
    bands, classes, density, context
):
    budget = Budget.of(description := described(bands, classes), Recipe(density=density))
    spectra = np.random.default_rng(0).normal(size=(7, bands))
    projection = fit_projection(spectra, *choose_bands(spectra, np.ones(bands, bool), 32, budget.projection))
    left = budget.left_by(FlightNetwork(description, projection, (), (2,) * context))
    projected = np.count_nonzero(projection.weight)
    teacher = projected + len(projection.bias) * (1 + context) * 512 + 2 * 512**2 + 512 * classes
    assert projected + left <= (density or 0.03) * teacher
    assert left >= 0.45 * budget.total


def test_the_least_density_that_a_refusal_names_is_taken():
    with pytest.raises(OrbayesError, match="at least") as refusal:
        Budget.of(described(200, 17), Recipe(density=1e-4))
    least = float(str(refusal.value).split()[-1].rstrip("."))
    assert 17 * 32 <= Budget.of(described(200, 17), Recipe(density=least)).total < 17 * 33


def test_a_quick_recipe_with_a_density_has_the_teacher_that_densities_refer_to():
    assert quick_recipe().changed(density=0.01).teacher.hidden == Recipe().teacher.hidden == (512, 512, 512)
    assert quick_recipe().changed(density=0.01, teacher={"hidden": (9,)}).teacher.hidden == (9,)
