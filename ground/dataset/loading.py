"""From a user's scenes and labels to a training set."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.assembly.balance import class_warnings, class_weights, trainable_classes
from orbayes.ground.dataset.assembly.census import CLAIMED_TWICE, take_census
from orbayes.ground.dataset.assembly.ledger import Ledger
from orbayes.ground.dataset.assembly.pairing import open_labelled_scenes
from orbayes.ground.dataset.assembly.shared_ground import erase_shared_ground, set_aside, training_pixels
from orbayes.ground.dataset.assembly.tile_reading import LabelledScene, Patch, erase_unusable, read_patch
from orbayes.ground.dataset.assembly.tiling import Cut, plan_cuts
from orbayes.ground.dataset.assembly.validation import hold_out
from orbayes.ground.dataset.simulated import completed, libraries_among
from orbayes.ground.dataset.sources import SceneSource, find_scenes
from orbayes.ground.dataset.training_set import Tile, TrainingSet, hash_files
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.scenes import Grid, Scene, match_bands
from orbayes.ground.scenes.grid import bounding_window
from orbayes.ground.scenes.model_input import blank_out
from orbayes.ground.scenes.options import Files, LabelOptions, Merges, SceneOptions, as_list, with_merges
from orbayes.ground.scenes.screening import dead_bands, with_statistics
from orbayes.ground.scenes.wavelengths import name_bands
from orbayes.shared.errors import LabelError, OrbayesError
from orbayes.shared.formats.description import Band, Description, LandClass

DEFAULT_MEMORY = 512 * 2**20


def load_training_set(
    scenes: Files,
    labels: Files = (),
    *,
    validation: Files = (),
    scene_options: SceneOptions | None = None,
    label_options: LabelOptions | None = None,
    merge: Merges | None = None,
    weights: Mapping[str, float] | str | None = None,
    classes: Sequence[LandClass] = (),
    seed: int = 0,
    validation_share: float | None = None,
    memory: int = DEFAULT_MEMORY,
) -> TrainingSet:
    """Read scenes and labels, drop dead bands, set validation aside and account for every lost label.

    Parameters
    ----------
    scenes, labels
        Paths or arrays. Labels are one for all scenes, one for each, or a folder of files named alike.
        Spectral libraries may stand among the scenes, or alone, and need no labels.
    validation
        Labels for the same scenes, or CSV files that list other scenes with theirs. Without it,
        `validation_share` of the labels is held back: by default 20% in whole areas, or 10% if scattered.
    merge, weights
        New classes with those that each replaces; a weight for classes by name or id, or ``"balanced"``.
    classes
        Names and colours for labels that do not carry their own.
    seed
        Decides what is held back.
    memory
        Bytes for the tiles. Larger scenes are read only around their labels and at random places.
    scene_options, label_options
        How to read the files.

    Raises
    ------
    LabelError
        If fewer than two classes have usable pixels, or the labels cannot be placed on the scenes.
    FileFormatError, BandMismatchError, BudgetError
        If a file cannot be read, a scene lacks the first one's bands, or no tile fits in `memory`.
    OrbayesError
        If the scenes are in different units.
    """
    if validation_share is not None and not 0 <= validation_share <= 0.5:
        raise OrbayesError(f"The validation share is {validation_share}. Choose a value from 0 to 0.5.")
    random, options = np.random.default_rng(seed), scene_options or SceneOptions()
    label_options = with_merges(label_options, merge)
    merges = label_options.merge or {}
    libraries, scenes = libraries_among(scenes, options, label_options.field)
    if libraries and not scenes:
        if as_list(labels) or as_list(validation):
            raise LabelError("A spectral library names its own classes. Give labels only with their scenes.")
        return completed(None, libraries, options, merges, seed)
    sources = find_scenes(scenes, labels, scene_options)
    labelled = open_labelled_scenes(sources, validation, options, label_options, classes)
    classes = next(file for scene in labelled for file in scene.label_files).classes
    ledger = Ledger(len(classes))

    grids, reference, files = _describe(labelled)
    cells = take_census(grids, [scene.label_files for scene in labelled], ledger)
    if not cells:
        raise _why_no_labels(labelled, grids, ledger)
    if len(reference.bands) == 1 and grids[1:] and all(grid.shape == grids[0].shape for grid in grids):
        ledger.warnings.append(
            f"These are {len(grids)} scenes of one band each. If they are bands of one, add --stack."
        )
    cuts = plan_cuts(grids, cells, len(reference.bands), memory, random)
    patches = _read(labelled, cuts, reference, ledger.warnings)
    found = np.sum([cell.counts for cell in cells], axis=0)
    read = np.sum([ledger.count(p.training) + ledger.count(p.validation) for p in patches], axis=0)
    ledger.lose("pixels left out to fit in memory (see --memory)", np.maximum(found - read, 0))

    bands = _live_bands(reference.bands, patches, ledger.warnings)
    used = np.array([band.used for band in bands])
    erase_unusable(patches, used, ledger)
    erase_shared_ground(patches, labelled, grids, ledger)
    kept = trainable_classes(classes, patches, ledger)
    is_users = any(scene.validation for scene in labelled)
    holdout = hold_out(training_pixels(patches, labelled, grids), 0 if is_users else validation_share, random)
    set_aside(patches, holdout.held)

    index_of = np.full(len(classes) + 1, UNLABELLED, np.int16)
    index_of[kept] = range(len(kept))
    tiles = tuple(filter(None, (_tile(p, labelled[p.scene].source.name, used, index_of) for p in patches)))
    bands = with_statistics(bands, [tile.cube for tile in tiles])
    description = Description(bands, tuple(classes[index] for index in kept), reference.nodata)
    ledger.warnings += class_warnings(description.classes, tiles)
    training_set = TrainingSet(
        description,
        tiles,
        validation_method="the labels given with --validation" if is_users else holdout.method,
        validation_is_users=is_users,
        validation_is_spatial=holdout.is_spatial,
        class_weights=class_weights(weights, classes, description.classes, tiles),
        merges=merges,
        lost_labels=dict(ledger.by_reason.most_common()),
        lost_by_class={land.name: int(n) for land, n in zip(classes, ledger.by_class, strict=True) if n},
        labelled_pixels=int(found.sum()) + ledger.by_reason[CLAIMED_TWICE],
        warnings=tuple(dict.fromkeys(ledger.warnings)),
        input_hashes=hash_files(files),
    )
    return completed(training_set, libraries, options, merges, seed)


def _describe(labelled: Sequence[LabelledScene]) -> tuple[list[Grid], Description, list[Path]]:
    """Each scene's grid, the bands to read them all in, and the input files."""
    grids, reference = [], None
    files = [file for each in labelled for labels in each.label_files for file in labels.files]
    for each in labelled:
        with each.source.open() as scene:
            reference = reference or _as_stated(scene)
            grids.append(scene.grid)
            files += scene.files
    assert reference is not None
    return grids, reference, files


def _as_stated(scene: Scene) -> Description:
    """The first scene's bands, with the level of their values, which the other scenes must match."""
    declared = np.unique(scene.nodata)
    nodata = float(declared[0]) if len(declared) == 1 and math.isfinite(declared[0]) else None
    return Description(with_statistics(scene.bands, [scene.sample()]), (), nodata)


def _why_no_labels(labelled: Sequence[LabelledScene], grids: Sequence[Grid], ledger: Ledger) -> LabelError:
    first = next(number for number, scene in enumerate(labelled) if scene.label_files)
    labels = labelled[first].label_files[0]
    if not (labels.lookup != UNLABELLED).any():
        return LabelError(
            f"{labels.name} holds no labels: every class in it is empty, 0 or dropped. "
            "Fill them in, or choose another --field or --unlabelled."
        )
    return LabelError(
        f"No label lies on a scene: {ledger.explain() or 'they are too small for its pixels'}.\n"
        f"{labels.name} has {labels.extent}.\nThe scene has {grids[first]}.\n"
        "Check that they show the same place, and that each states its true projection."
    )


def _read(
    labelled: Sequence[LabelledScene], cuts: Sequence[Cut], reference: Description, warnings: list[str]
) -> list[Patch]:
    name = f"a model of {labelled[0].source.name}"
    patches = []
    alike: dict[str, list[str]] = {}
    for number, own in groupby(cuts, key=lambda cut: cut.scene):
        with labelled[number].source.open() as scene:
            matched = match_bands(scene, reference, name)
            if matched.correction.findings.verdict == "other units":
                _check_units_are_stated(
                    (labelled[0].source, reference.bands), (labelled[number].source, scene.bands)
                )
            for text in matched.warnings:
                alike.setdefault(re.sub(r"[\d.]+", "", text.replace(scene.name, "")), []).append(text)
            patches += [read_patch(cut, labelled[number], scene, matched) for cut in own]
    for first, *rest in (list(dict.fromkeys(texts)) for texts in alike.values()):
        warnings.append(f"{first} Likewise {len(rest):,} more." if rest else first)
    return patches


def _check_units_are_stated(*scenes: tuple[SceneSource, Sequence[Band]]) -> None:
    """Two scenes of very different levels are believed only if each has a scale of its own."""
    for source, bands in scenes:
        if not source.has_listed_units and (source.options.scale or all(band.gain == 1 for band in bands)):
            raise OrbayesError(
                f"{scenes[0][0].name} and {scenes[1][0].name} seem to be in different units, such as counts "
                "and reflectance: their values lie far apart. List the scenes in a CSV with the header "
                "scene,labels,scale,offset, and give each its scale, such as 0.0001 and 1."
            )


def _live_bands(bands: Sequence[Band], patches: Sequence[Patch], warnings: list[str]) -> tuple[Band, ...]:
    faults = dead_bands(bands, [patch.values for patch in patches])
    dead = {index for found in faults.values() for index in found}
    if len(dead) == len(bands):
        raise OrbayesError(f"No band of the scenes is usable: {' or '.join(faults)}. Check the scene files.")
    warnings += [f"Dropped {name_bands(found)}: {fault}." for fault, found in faults.items()]
    return tuple(
        replace(band, used=index not in dead, mean=None, spread=None) for index, band in enumerate(bands)
    )


def _tile(patch: Patch, scene: str, used: NDArray[np.bool_], index_of: NDArray[np.int16]) -> Tile | None:
    """The patch without any frame of no-data, or None if that is all it has."""
    valid = ~np.isnan(blank_out(patch.values, used)[..., 0])
    if not valid.any():
        return None
    inner = bounding_window(valid)
    origin = patch.origin[0] + inner[0].start, patch.origin[1] + inner[1].start
    patch.values = np.ascontiguousarray(patch.values[inner])
    training, validation = index_of[patch.training[inner]], index_of[patch.validation[inner]]
    return Tile(patch.values, training, validation, scene, origin, patch.grid.window(inner), *patch.light)
