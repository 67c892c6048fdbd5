"""A new run from an old one and new labels, without the old training data."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels import Labels, open_labels
from orbayes.ground.labels.features import FeatureLabels
from orbayes.ground.learning.continuation import continue_from
from orbayes.ground.learning.pixels import Pixels
from orbayes.ground.learning.review import answers_of, recalibrate, update_faults
from orbayes.ground.learning.sources import Captures, Source, captures_in, joined, read_captures
from orbayes.ground.model.network import Floats
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.options import FileOrArray, LabelOptions, SceneOptions, as_list, with_merges
from orbayes.ground.training.outputs import measures_of, write_model
from orbayes.ground.training.posterior import SparsePosterior
from orbayes.ground.training.progress import Reporter
from orbayes.ground.training.run import Run, check_run_writable, draft_of, write_metrics
from orbayes.shared.errors import OrbayesError

_CHECKED_SIDE = 48


def update(
    run: Run | Path | str,
    source: Source,
    labels: FileOrArray | Sequence[FileOrArray],
    out: Path | str,
    *,
    scene_options: SceneOptions | None = None,
    label_options: LabelOptions | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Run:
    """Teach a run's sparse model new labels, which may bring new classes, and write it as a new run.

    The projection and the sparse pattern stay, and so do most weights, so that the difference from the
    old model image is small. The new run has no teacher and no student. With 100 labels in 20 blocks
    of 8 x 8 pixels, its confidence is recalibrated. ``metrics["update"]["faults"]`` names signs of harm.

    Parameters
    ----------
    run, out
        The old run or its folder, and the folder of the new one.
    source
        A scene (a path, an array, or a list of files to stack), or downlink products as for `suggest`.
    labels
        Files or arrays of class ids on that scene or capture. Where several label a pixel, the last counts.
        For several products they need the columns ``product``, ``row`` and ``column``.
    scene_options, label_options, overwrite, progress
        How to read those, whether to replace a run in `out`, and whether to report on standard error.

    Raises
    ------
    OrbayesError
        If the source does not suit the run's model, no labelled pixel has data, or `out` holds a run.
    """
    run, out = run if isinstance(run, Run) else Run.open(run), Path(out)
    check_run_writable(out, overwrite=overwrite, inputs=run.folder.iterdir())
    old, captures, reporter = SparsePosterior.read(run.folder), captures_in(source), Reporter(shown=progress)
    known = old.extractor.description.classes
    files = open_labels(as_list(labels), with_merges(label_options, old.recipe.classes.merge), known=known)

    scene, own = captures.get(""), _labels_of_each(files, captures)
    labelled = {name: captures[name] for name in own}
    found, notes = read_captures(
        run, old.extractor, labelled, scene_options, lambda name: partial(_tag, own[name]), traced=True
    )
    pixels = joined(list(found.values()))
    why_lost = "the scene has no data" if scene else "their spectra are not in the product"
    if not len(pixels.tags):
        fact = (
            f"{pixels.lost:,} pixels are labelled, but {why_lost}" if pixels.lost else "No pixel is labelled"
        )
        raise OrbayesError(f"{fact}. Fill in the class column of orbayes suggest's file for this capture.")
    elsewhere = 0 if scene else sum(name not in found for file in files for name in file.products or ())
    lost = {why_lost: pixels.lost, "their products were not given, or cannot be used": elsewhere}
    kept = [index for index, each in enumerate(files[0].classes) if each in known or index in pixels.tags]
    classes, targets = [files[0].classes[index] for index in kept], np.searchsorted(kept, pixels.tags)

    with reporter.stage("Update"):
        calibration, held_out = recalibrate(old, classes, pixels, targets)
        result = continue_from(old, classes, pixels.features, targets, calibration, pixels.trace)
    after = result.posterior.flight_network()
    checks = (text for name, each in found.items() for file in own[name] for text in file.check(each.grid))
    counts = np.bincount(targets, minlength=len(classes)).tolist()
    ids = np.array([each.id for each in classes])[targets]
    facts = {
        "ancestors": run.lineage,
        "base": run.metrics["models"]["sparse"]["id"],
        "pixels": len(targets),
        "new_classes": [asdict(each) for each in classes if each not in known],
        "right_before": _share_right(old, pixels, ids),
        "right_after": _share_right(result.posterior, pixels, ids),
        "changed_weights": result.changed_weights,
        "difference_bytes": result.difference_bytes,
        "retained": result.replayed.accuracy,
        "held_out": measures_of(held_out),
        "temperature_factor": calibration.temperature / old.calibration.temperature,
        "faults": list(update_faults(old, result, pixels, targets, held_out)),
    }
    inputs = [*pixels.files, *(path for labelled in files for path in labelled.files)]
    with draft_of(out, None, overwrite=overwrite, inputs=inputs) as draft:
        result.posterior.write(draft)
        cube = _made_up_cube(result.posterior)
        metrics = {
            "models": {"sparse": write_model(draft, "sparse", after, result.posterior.ranges, cube)},
            "update": facts,
            "context_radii": after.context_radii,
            "classes": [{**asdict(each), "training": n} for each, n in zip(classes, counts, strict=True)],
            "lost_labels": {reason: count for reason, count in lost.items() if count},
            "warnings": list(dict.fromkeys([*notes, *checks])),
        }
        write_metrics(draft, old.recipe, metrics)
    return Run.open(out)


def _tag(files: Sequence[Labels], grid: Grid, window: Window) -> NDArray[np.integer]:
    placed = [file.on(grid, window) for file in files]
    return reduce(lambda earlier, later: np.where(later >= 0, later, earlier), placed)


def _labels_of_each(files: Sequence[Labels], captures: Captures) -> dict[str, list[Labels]]:
    """The labels of each capture that has any."""
    own: dict[str, list[Labels]] = {}
    for file in files:
        if isinstance(file, FeatureLabels) and file.products is not None and "" not in captures:
            for name in sorted(set(file.products) & captures.keys()):
                own.setdefault(name, []).append(file.of_product(name))
        elif len(captures) == 1:
            own.setdefault(next(iter(captures)), []).append(file)
        else:
            raise OrbayesError(
                f"{file.name} does not say which of the {len(captures):,} products each label is of. "
                "Give one product, or labels with the columns product, row and column."
            )
    if not own:
        named = [name for labels in files for name in labels.products or ()]
        raise OrbayesError(
            f"The labels are of other products, such as {named[0]!r}. Give the folder that holds them."
            if named
            else "No pixel is labelled. Fill in the class column of orbayes suggest's file."
        )
    return own


def _share_right(posterior: SparsePosterior, pixels: Pixels, ids: NDArray[np.integer]) -> float:
    own = np.array([each.id for each in posterior.extractor.description.classes])
    answers = answers_of(posterior, pixels)
    return float(((answers >= 0) & (own[answers] == ids)).mean())


def _made_up_cube(posterior: SparsePosterior) -> Floats:
    """Spectra that project to replayed features, on which to check the export: a product has no scene."""
    projection, centres = posterior.extractor.projection, posterior.ranges.band_centres
    assert projection is not None
    features = posterior.replay.draw(_CHECKED_SIDE**2, 0)[:, : len(projection.bias)]
    # Of all such spectra, those nearest to the training data's mean: the core clips what lies out of range.
    reaches, offsets = posterior.ranges.band_reaches, features - projection.bias - projection.weight @ centres
    spectra = centres + reaches * (offsets @ np.linalg.pinv(projection.weight * reaches).T).clip(-1, 1)
    spectra = posterior.extractor.stored(spectra)
    spectra[:, ~projection.weight.any(axis=0)] = 0.5  # not 0, which is often the no-data value
    return spectra.reshape(_CHECKED_SIDE, _CHECKED_SIDE, -1).astype(np.float32)
