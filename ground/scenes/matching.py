"""A scene checked against a model by the flight core, with what a user should know of the outcome."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core.sensor import Sensor
from orbayes.ground.scenes.model_input import ModelInput
from orbayes.ground.scenes.scene import Scene
from orbayes.ground.scenes.wavelengths import name_bands, wavelengths_of
from orbayes.shared.errors import BandMismatchError
from orbayes.shared.formats.description import Band, Description

_CLEARLY_NEARER = 3.0


def match_bands(scene: Scene, description: Description, model_name: str = "the model") -> ModelInput:
    """The scene in these bands and units, with no correction for its sky."""
    return measure_scene(scene, Sensor(description, name=model_name), correct=False)


def measure_scene(scene: Scene, sensor: Sensor, *, correct: bool = True) -> ModelInput:
    """The scene with its correction for a model, or a refusal that shows both sides."""
    by_position = wavelengths_of(scene.bands) is None or wavelengths_of(sensor.description.bands) is None
    if by_position and (order := _order_by_name(scene, sensor)):
        scene, by_position = scene.with_bands(order), False
    try:
        source = ModelInput(scene, sensor, correct=correct)
    except BandMismatchError as error:
        if not by_position:
            raise
        cure = "Choose matching bands with --bands, or train on this sensor."
        if scene.grid.transform is None and len(sensor.description.bands) in scene.grid.shape:
            cure = f"If the array's bands come first or second, pass --band-axis. {cure}"
        elif len(scene.bands) == 1:
            cure = "If each band has a file of its own, give them all, in order, with --stack."
        raise BandMismatchError(f"{str(error).splitlines()[0]}\n{cure}") from error
    source.warnings = (*scene.warnings, *_warnings(scene, sensor, source, by_position))
    return source


def _order_by_name(scene: Scene, sensor: Sensor) -> list[int] | None:
    """The scene's band for each of the model's, if it has all their names. B2 and b02 are one name."""
    own, wanted = (
        [re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", str(band.name or "").casefold()) for band in bands]
        for bands in (scene.bands, sensor.description.bands)
    )
    # Two sensors may share names, so a scene that has more bands is not taken to have the model's.
    if len(own) != len(wanted) or any(
        "" in names or len(set(names)) != len(wanted) for names in (own, wanted)
    ):
        return None
    if set(wanted) == set(own):
        return [own.index(name) for name in wanted]
    if not scene.bands_are_chosen and any(own.index(n) != wanted.index(n) for n in set(own) & set(wanted)):
        listed = [
            ", ".join(str(band.name) for band in each.bands[:20]) for each in (scene, sensor.description)
        ]
        raise BandMismatchError(
            f"{scene.name} has the bands {listed[0]}, but {sensor.name} was trained on {listed[1]}, in that "
            "order.\nIf other bands may stand in for those that it lacks, list them all with --bands."
        )
    return None


def _warnings(scene: Scene, sensor: Sensor, source: ModelInput, by_position: bool) -> Iterator[str]:
    model, correction = sensor.description.bands, source.correction
    order = np.array(correction.sources)
    read = np.array([band.used for band in model])
    read[list(correction.replaced_bands)] = False
    sample = scene.sample()[:, order]
    empty = np.isnan(sample).all(axis=0) & (len(sample) > 0)
    had_data = np.array([band.mean is not None for band in model])
    for fault, which, effect in (
        ("seems to have no data in", empty & had_data, "A pixel that lacks one gets no class."),
        ("lists as bad", ~empty & ~np.array([scene.bands[i].used for i in order]), "The map may suffer."),
    ):
        if (which & read).any():
            bands = name_bands(order[which & read])
            yield f"{scene.name} {fault} {bands}, which {sensor.name} uses. {effect}"

    sample, model = sample[:, read & ~empty], tuple(compress(model, read & ~empty))
    sample = sample[np.isfinite(sample).all(axis=1)].astype(np.float64)
    if sensor.description.nodata is not None:
        sample = sample[(sample != sensor.description.nodata).all(axis=1)]

    findings = correction.findings
    if findings.verdict == "other units":
        trained = np.sqrt(np.mean([(band.mean or 0) ** 2 + (band.spread or 0) ** 2 for band in model] or 0))
        level = np.median(np.sqrt(np.mean(sample**2, axis=1))) if sample.size else 0
        yield (
            f"{scene.name} has values near {level:.4g}, but {sensor.name} was trained on values near "
            f"{trained:.4g}. If the units differ, give --scale and --offset, which take the scene's values "
            "to the physical units of training."
        )
    elif by_position and not findings.converted and _seems_shuffled(sample, model):
        yield (
            f"{scene.name} would fit {sensor.name} far better with its bands in another order. "
            "Check the order of the files, or give the right one with --bands."
        )


def _seems_shuffled(sample: NDArray, model: Sequence[Band]) -> bool:
    """Whether the bands' means are far from the model's as they stand, but near once both are sorted."""
    if not len(sample) or not all(band.spread for band in model):
        return False
    means, deviations = np.array([(band.mean, band.spread) for band in model]).T
    found, ranks = sample.mean(axis=0), np.argsort(means)
    as_given = np.linalg.norm((found - means) / deviations)
    if_sorted = np.linalg.norm((np.sort(found) - means[ranks]) / deviations[ranks])
    return bool(as_given > max(0.5 * np.sqrt(len(model)), _CLEARLY_NEARER * if_sorted))
