"""Every choice of a training run, as data that a TOML file can hold."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from orbayes.flight.core.settings import Smoothing
from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.toml_values import validated
from orbayes.shared.toml_files import read_toml

_MAX_FLOWN_HIDDEN_LAYERS = 14
# Step counts are meant for this many examples, and shrink with the square root of fewer.
_MANY_EXAMPLES = 16_000
_LEAST_STEP_SHARE = 0.2  # however few the examples

Steps = Annotated[int, Field(ge=1, le=10**7)]
Rate = Annotated[float, Field(ge=1e-8, le=0.3)]
Amount = Annotated[float, Field(ge=0, le=100)]
Radius = Annotated[int, Field(ge=1, le=15)]
Choice = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class FeatureRecipe(_Table):
    """The projection's size, and the radii of the windows whose means are the context."""

    components: int = Field(default=32, ge=1, le=256)
    context_radii: tuple[Radius, ...] = Field(default=(2, 6), min_length=1, max_length=3)


class RegularisationRecipe(_Table):
    """The noise added to the features and the decay of the weights. Validation chooses what is left out."""

    noise: Amount | None = None
    weight_decay: float | None = Field(default=None, ge=0, le=3)


class TeacherRecipe(_Table):
    """The network that learns from the labels. What is left out takes the method's own value."""

    hidden: tuple[int, ...] = Field(default=Design().hidden, max_length=_MAX_FLOWN_HIDDEN_LAYERS)
    prior: Annotated[str | None, Choice] = None
    estimator: Annotated[str | None, Choice] = None
    initial_variance: float | None = None
    prior_variance: float | None = None
    dropout: float | None = None
    steps: Steps = 1000
    batch: int = Field(default=256, ge=2, le=2**16)
    learning_rate: Rate | None = None
    kl_weight: Amount = 0.01
    mixup: Amount = 0.2
    samples: int = Field(default=4, ge=2, le=1000)


class DistillationRecipe(_Table):
    """How the sparse network and the student learn from the teacher."""

    dropout_steps: Steps = 300
    steps: Steps = 1500
    learning_rate: Rate = 1e-2
    label_weight: float = Field(default=0.7, ge=0, le=1)
    mixup: Amount = 0.2
    pixels: int = Field(default=40_000, ge=0, le=10**7)


class SmoothingRecipe(_Table):
    """The belief update that the models fly with. Without a `strength`, validation chooses one.

    Without `sweeps` there are two, or one for a model with context, which has heard its neighbours already.
    """

    factor: Annotated[str, Choice] = "triplet"
    sweeps: int | None = None
    strength: float | None = None
    table: tuple[float, ...] | None = None

    def at(self, strength: float) -> Smoothing:
        sweeps = 2 if self.sweeps is None else self.sweeps
        return Smoothing(self.factor if strength else "none", sweeps, strength, self.table)


class ClassRecipe(_Table):
    """Classes to join under a new name or id, and how much each class counts."""

    merge: dict[str, list[str | int]] = {}
    weights: dict[str, Annotated[float, Field(gt=0)]] | Literal["balanced"] = {}


class Recipe(_Table):
    """How to train. docs/formats/recipe.md explains each key."""

    method: Annotated[str, Choice] = "stabilised"
    density: float | None = Field(default=None, gt=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    context: Annotated[Literal["auto", "always", "never"], Choice] = "auto"
    correction: Annotated[Literal["auto", "firm", "loose", "faint", "none"], Choice] = "auto"
    novelty: bool = True
    student: bool = True
    effort: float = Field(default=1.0, gt=0, le=1000)
    features: FeatureRecipe = FeatureRecipe()
    regularisation: RegularisationRecipe = RegularisationRecipe()
    teacher: TeacherRecipe = TeacherRecipe()
    distillation: DistillationRecipe = DistillationRecipe()
    smoothing: SmoothingRecipe = SmoothingRecipe()
    classes: ClassRecipe = ClassRecipe()

    @model_validator(mode="after")
    def _check_before_any_work(self) -> Self:
        self.design()
        self.smoothing.at(self.smoothing.strength or 1.0)
        return self

    def changed(self, **choices: Any) -> "Recipe":
        """A checked copy. A dictionary changes only the keys of a table that it names."""
        return _changed(self, choices, "The recipe")

    def design(self) -> Design:
        """The teacher's.

        :meta private:
        """
        choices = {"hidden", "prior", "estimator", "initial_variance", "prior_variance", "dropout"}
        return Design(self.method, **self.teacher.model_dump(include=choices))

    def teacher_hidden(self) -> tuple[int, ...]:
        """The widths of the teacher's hidden layers. The logistic methods have none.

        :meta private:
        """
        return () if self.design().resolved().linear else self.teacher.hidden

    def schedule(self, steps: float, examples: int, device: str, **settings: Any) -> Schedule:
        """A seeded schedule, with `steps` scaled by the effort and by the number of examples.

        :meta private:
        """
        share = min(1.0, max(_LEAST_STEP_SHARE, math.sqrt(examples / _MANY_EXAMPLES)))
        steps = max(round(steps * share * self.effort), min(math.ceil(steps), 60))
        return Schedule(steps, seed=self.seed, device=device, **settings)


def quick_recipe() -> Recipe:
    """For trying things out: seconds of training, and a rougher model."""
    return Recipe(effort=0.25, teacher=TeacherRecipe(hidden=(64, 48), steps=1500))


def starter_recipe() -> Recipe:
    """For `starter_training_set`. Its pixels have no neighbours, and no capture has their mix of classes."""
    choices = {
        "teacher": {"hidden": (64, 48), "mixup": 0},
        "distillation": {"mixup": 0},
        "regularisation": {"noise": 0.02, "weight_decay": 0.05},
        "features": {"components": 12},
        "smoothing": {"strength": 0.5},
    }
    return default_recipe().changed(**choices)


def default_recipe() -> Recipe:
    """The full recipe, or the quick one if the environment sets ``ORBAYES_QUICK=1``."""
    return quick_recipe() if os.environ.get("ORBAYES_QUICK") == "1" else Recipe()


def read_recipe(path: Path | str, base: Recipe | None = None) -> Recipe:
    """The default recipe, or `base`, with a file's changes.

    Parameters
    ----------
    path
        A TOML file with any of `Recipe`'s keys.

    Raises
    ------
    OrbayesError
        If it cannot be read, or has an unknown key or a value out of range.
    """
    return _changed(base or default_recipe(), read_toml(Path(path), "recipe"), f"The recipe {path}")


def _changed(recipe: Recipe, choices: Mapping[str, Any], name: str) -> Recipe:
    values = recipe.model_dump()
    if choices.get("density") and recipe.density is None and recipe.teacher == quick_recipe().teacher:
        values["teacher"]["hidden"] = Design().hidden  # a few per cent of the quick teacher would be nothing
    for key, value in choices.items():
        are_tables = isinstance(value, dict) and isinstance(values.get(key), dict)
        values[key] = values[key] | value if are_tables else value
    return validated(Recipe, values, f"{name} cannot be used")
