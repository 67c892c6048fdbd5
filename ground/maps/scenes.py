"""One scene through the flight core into map files, however large the scene is."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from orbayes.flight import Findings, Model, Prior, Smoothing
from orbayes.ground.dataset.sources import one_scene
from orbayes.ground.maps.areas import Extent, pixel_areas
from orbayes.ground.maps.streaming import stream_scene
from orbayes.ground.maps.writing import MapFiles, map_writer
from orbayes.ground.scenes import Scene, measure_scene
from orbayes.ground.scenes.options import Files, SceneOptions
from orbayes.shared.errors import OrbayesError

_DEFAULT_ARENA = 128 * 2**20  # the core takes only what the width needs


@dataclass(frozen=True)
class MapSettings:
    """How a model is applied.

    Parameters
    ----------
    smoothing
        None is the model's own.
    priors
        Class weights for the scene or for regions of it.
    false_alarm_rate
        Pixels are unknown beyond the novelty that this share of familiar ones pass. None marks only those
        that are nothing like the training data, and 0 marks none.
    memory
        Bytes of arena for the core. None is what the scene's full width needs, up to 128 MiB.
    threads
        Neither this nor `memory` changes a bit of the result.
    correction
        Whether each scene is corrected for the camera's faults, beyond what it declares.
    """

    smoothing: Smoothing | None = None
    priors: Sequence[Prior] = ()
    false_alarm_rate: float | None = None
    memory: int | None = None
    threads: int = 1
    correction: bool = True


@dataclass(frozen=True)
class MapSummary:
    """What was mapped. `inference_seconds` is time in the core alone.

    `counts` and `hectares` are by class id. The hectares are None if the scene is not placed on the Earth.
    """

    pixels: int
    no_data_pixels: int
    unknown_pixels: int
    counts: dict[int, int]
    inference_seconds: float
    arena_bytes: int
    isa: str
    warnings: tuple[str, ...]
    findings: Findings
    hectares: dict[int, float] | None = None


def classify_scene(
    model: Model | str | PathLike,
    scene: Files,
    out: str | PathLike,
    *,
    confidence: str | PathLike | None = None,
    novelty: str | PathLike | None = None,
    probabilities: str | PathLike | None = None,
    polygons: str | PathLike | None = None,
    crs: str | None = None,
    settings: MapSettings | None = None,
    scene_options: SceneOptions | None = None,
    overwrite: bool = False,
) -> MapSummary:
    """Write a scene's map, and the layers asked for.

    Parameters
    ----------
    model, settings
        A model image or its path, and how to apply it.
    scene, scene_options
        A file, an array or a list of either to stack as bands, and how to read it.
    out, confidence, novelty, probabilities, overwrite
        A ``.tif`` or ``.npy`` file for the map and for each layer, and whether to replace what is there.
    polygons, crs
        A ``.gpkg`` file for the map's outlines, and a projection for all, such as ``EPSG:32633`` or ``auto``.

    Raises
    ------
    FileFormatError, BandMismatchError, OutputExistsError
        If an input is damaged, the scene lacks the model's bands, or an output exists.
    """
    files = MapFiles.of(out, confidence, novelty, probabilities, polygons, crs=crs)
    model = as_model(model)
    with one_scene(scene, scene_options).open() as opened:
        return write_map(model, opened, files, settings or MapSettings(), overwrite=overwrite)


def write_map(
    model: Model,
    scene: Scene,
    files: MapFiles,
    settings: MapSettings,
    *,
    job: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], object] = lambda done, pixels: None,
) -> MapSummary:
    files.check([*model.files, *scene.files], overwrite=overwrite)
    source = measure_scene(scene, model._sensor, correct=settings.correction)
    classes = model.description.classes
    pixels = source.grid.rows * source.grid.columns
    extent, areas = Extent(len(classes)), pixel_areas(source.grid)
    done, seconds, arena_bytes = 0, 0.0, 0
    results = stream_scene(
        model,
        source,
        smoothing=settings.smoothing,
        priors=settings.priors,
        memory=_DEFAULT_ARENA if settings.memory is None else settings.memory,
        threads=settings.threads,
        probabilities=files.probabilities is not None,
        novelty=files.novelty is not None,
        unknown_above=unknown_threshold(model, settings, novelty=files.novelty is not None),
    )
    with (
        map_writer(files, source.grid, classes, model.id, job=job, overwrite=overwrite) as write,
        closing(results),
    ):
        for window, result in results:
            write(window, result)
            extent.add(result.labels, window, areas)
            done += result.labels.size
            seconds += result.seconds
            arena_bytes = max(arena_bytes, result.arena_bytes)
            progress(done, pixels)
    counts = extent.pixels.tolist()
    warnings = list(source.warnings)
    if not any(counts):
        warnings.append(
            f"Every pixel of {scene.name} lacks data in a band that the model uses: the map is empty."
        )
    return MapSummary(
        pixels=pixels,
        no_data_pixels=pixels - sum(counts),
        unknown_pixels=counts[-1],
        counts={entry.id: count for entry, count in zip(classes, counts, strict=False)},
        inference_seconds=seconds,
        arena_bytes=arena_bytes,
        isa=result.isa,
        warnings=tuple(warnings),
        findings=source.correction.findings,
        hectares=extent.by_id(classes, counts),
    )


def unknown_threshold(model: Model, settings: MapSettings, *, novelty: bool) -> float | None:
    """The novelty above which a pixel is unknown, or None for the model's own limit."""
    if (novelty or settings.false_alarm_rate) and not model.has_novelty:
        raise OrbayesError(
            f"{model.name} gives no novelty score. Leave out --novelty and --false-alarm-rate, "
            "or use a model from `orbayes train`."
        )
    return None if settings.false_alarm_rate is None else model.novelty_threshold(settings.false_alarm_rate)


def as_model(model: Model | str | PathLike) -> Model:
    return model if isinstance(model, Model) else Model.load(Path(model))
