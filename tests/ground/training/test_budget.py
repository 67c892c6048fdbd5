import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbayes.ground.bayes.arrays import Layer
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
    assert left >= 0.45 * budget.total or (left == 5400 and context and not density)


def test_the_least_density_that_a_refusal_names_is_taken():
    with pytest.raises(OrbayesError, match="at least") as refusal:
        Budget.of(described(200, 17), Recipe(density=1e-4))
    least = float(str(refusal.value).split()[-1].rstrip("."))
    assert 17 * 32 <= Budget.of(described(200, 17), Recipe(density=least)).total < 17 * 33


def test_a_quick_recipe_with_a_density_has_the_teacher_that_densities_refer_to():
    assert quick_recipe().changed(density=0.01).teacher.hidden == Recipe().teacher.hidden == (512, 512, 512)
    assert quick_recipe().changed(density=0.01, teacher={"hidden": (9,)}).teacher.hidden == (9,)


@pytest.mark.parametrize(
    ("recipe", "radii", "least", "most"),
    [
        (Recipe(), (2, 6), 5400, 5400),
        (Recipe(), (), 9000, 9000),
        (quick_recipe(), (2, 6), 9000, 9000),
        (Recipe(density=0.03), (2, 6), 12_000, 20_000),
    ],
)
def test_only_the_default_model_with_context_is_lean(recipe, radii, least, most):
    description, projection = described(120, 17), Layer(np.ones((32, 120)), np.zeros(32))
    assert (
        least
        <= Budget.of(description, recipe).left_by(FlightNetwork(description, projection, (), radii))
        <= most
    )
