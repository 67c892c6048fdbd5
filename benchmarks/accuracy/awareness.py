"""Whether the novelty score finds what training never saw."""

from pathlib import Path

from benchmarks.accuracy.flown import UNSMOOTHED, trained
from benchmarks.scenes import scarce_split
from orbayes.flight import Model, classify
from orbayes.ground.bayes.measures import auroc
from orbayes.ground.dataset.indian_pines import Split, load_indian_pines
from orbayes.ground.training.recipe import Recipe
from orbayes.ground.training.run import Run


def run_without(cache: Path, class_id: int, recipe: Recipe) -> Run:
    """A run on the scarce split less one class, whose pixels stay in the scene without labels."""
    pines = load_indian_pines()
    split = scarce_split(recipe.seed)
    others = tuple(each for each in split.classes if each.id != class_id)
    reduced = Split(split.training * (split.training != class_id), split.test, others)
    return trained(cache, pines.training_set(reduced, recipe.seed), recipe)


def left_out_class(cache: Path, class_id: int, recipe: Recipe) -> dict[str, float]:
    pines, model = load_indian_pines(), Model.load(run_without(cache, class_id, recipe).sparse)
    test = scarce_split(recipe.seed).test
    before, after = (
        classify(model, pines.cube, smoothing=UNSMOOTHED),
        classify(model, pines.cube, novelty=True),
    )
    scores = {"novelty": after.novelty, "top_before": -before.confidence, "top_after": -after.confidence}
    return {name: auroc(values[test > 0], test[test > 0] == class_id) for name, values in scores.items()}
