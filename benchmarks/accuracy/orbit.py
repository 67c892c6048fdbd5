"""The studies of novelty and of learning in orbit."""

import numpy as np

from benchmarks.accuracy import awareness, learning
from benchmarks.accuracy.comparison import default_recipe, seeds
from benchmarks.studies.section import Section
from benchmarks.studies.study import Cell, Results, Scale, Study
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.ground.training.recipe import Recipe

_SHORT_EFFORT = 0.35
_ADDED_CLASSES = (3, 8, 14)  # a crop like its neighbours, a distinct one, and woods


def _short_recipe(scale: Scale, seed: int) -> Recipe:
    recipe = default_recipe(scale, seed, student=False, context="always")
    return recipe.changed(effort=recipe.effort * _SHORT_EFFORT)


def _novelty_cells(scale: Scale) -> dict:
    left_out = scale.choose(range(1, 17), _ADDED_CLASSES[:1])
    return {each: Cell(awareness.left_out_class, each, _short_recipe(scale, 0)) for each in left_out}


def _write_novelty(section: Section, results: Results) -> None:
    names = {each.id: each.name for each in load_indian_pines().classes}
    section.text(
        f"""Each of the scarce split's 16 classes in turn loses its labels (seed 0, effort {_SHORT_EFFORT}).
        The figures are AUROCs for telling its test pixels from the other classes', by the novelty score and
        by the same model's top probability."""
    )
    columns = ("novelty", "top_before", "top_after")
    rows = [[names[key], *(f"{record[column]:.3f}" for column in columns)] for key, record in results.items()]
    means = (np.mean([record[column] for record in results.values()]) for column in columns)
    rows.append([f"**Mean of {len(results)}**", *(f"**{mean:.3f}**" for mean in means)])
    section.table(("Class", "Novelty", "Top probability", "Top probability, smoothed"), rows)


def _suggestion_cells(scale: Scale) -> dict:
    return {seed: Cell(learning.active_learning, _short_recipe(scale, seed)) for seed in seeds(scale)}


def _write_suggestions(section: Section, results: Results) -> None:
    section.text(
        f"""A random half of Indian Pines' labelled pixels (16 classes) can be asked about, and the other half
        tests. The first {learning.FIRST_LABELS} labels are random; `suggest` then picks {learning.ROUND} at a
        time, and `train` starts afresh on all of them, at effort {_SHORT_EFFORT}. Labels come from the data
        set's truth."""
    )
    rows = []
    for way in ("random", "suggested"):
        for count in next(iter(results.values()))[way]:
            values = [record[way][count] for record in results.values()]
            each = ", ".join(f"{value:.1f}" for value in values)
            rows.append([way, f"{int(count):,}", f"{np.mean(values):.2f} ({each})"])
    section.table(("Pixels", "Labels", "Accuracy (each seed)"), rows)


def _update_cells(scale: Scale) -> dict:
    added = scale.choose(_ADDED_CLASSES, _ADDED_CLASSES[:1])
    cells = {
        f"Class {each} added": Cell(learning.added_class, each, _short_recipe(scale, 0)) for each in added
    }
    return cells | {
        f"Season, seed {seed}": Cell(learning.later_season, default_recipe(scale, seed))
        for seed in seeds(scale)
    }


def _write_updates(section: Section, results: Results) -> None:
    section.text(
        """`update` on the scarce split, without the old training pixels. A class that was left out is added
        from its own training labels; or the scene's crops are made to grow, and learnt again from suggested
        pixels. Old data are the test pixels of the old classes in the scene as it was. Bytes are those of the
        signed upload, as a difference and whole, both compressed."""
    )
    rows = [
        [
            name,
            str(record["labels"]),
            f"{record['old_before']:.1f} to {record['old_after']:.1f}",
            f"{record['new_before']:.1f} to {record['new_after']:.1f}",
            f"{record['difference_bytes']:,} of {record['whole_bytes']:,}"
            f" ({record['difference_bytes'] / record['whole_bytes']:.0%})",
        ]
        for name, record in results.items()
    ]
    section.table(("Change", "Labels", "Accuracy on old data", "On new data", "Bytes"), rows)


STUDIES = (
    Study("novelty", "Novelty", _novelty_cells, _write_novelty),
    Study("suggestions", "Suggested labels", _suggestion_cells, _write_suggestions),
    Study("updates", "Updates", _update_cells, _write_updates),
)
