"""``orbayes classify``"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orbayes.flight.core.settings import FACTORS, MAX_SWEEPS
from orbayes.ground.commands.options import crs_option, polygons_option, scene_options
from orbayes.ground.scenes.options import SceneOptions
from orbayes.ground.tasks import TaskOutcome, scheduler_option
from orbayes.shared.cli.options import OUTPUT, PATH, SIZE, finish, overwrite_option
from orbayes.shared.errors import OrbayesError
from orbayes.shared.units import format_size

if TYPE_CHECKING:
    from orbayes.flight import Model
    from orbayes.ground.dataset.sources import SceneSource
    from orbayes.ground.maps.scenes import MapSettings, MapSummary
    from orbayes.ground.maps.writing import MapFiles


@click.command()
@click.argument("model_path", metavar="MODEL.orb", type=PATH)
@click.argument("scenes", metavar="SCENE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out", type=OUTPUT, required=True, help="The map (.tif or .npy), or a folder for several scenes."
)
@click.option("--confidence", type=OUTPUT, help="Also write the probability of each pixel's class.")
@click.option("--novelty", type=OUTPUT, help="Also write how unlike the training data each pixel is.")
@click.option("--probabilities", type=OUTPUT, help="Also write every class's probability, in ascending id.")
@crs_option
@polygons_option
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="RATE",
    help="Mark more pixels unknown, at the cost of this share (such as 0.01) of known ones. 0 marks none.",
)
@click.option("--no-correction", is_flag=True, help="Apply what a scene declares, and fit nothing to it.")
@click.option(
    "--smooth", "factor", type=click.Choice(FACTORS, False), help="The spatial factor. [default: the model's]"
)
@click.option(
    "--sweeps", type=click.IntRange(0, MAX_SWEEPS), metavar="N", help="Sweeps of the belief update."
)
@click.option(
    "--strength", type=float, metavar="POWER", help="How strongly neighbours agree; 0 is not at all."
)
@click.option("--spatial", type=PATH, metavar="FILE.toml", help="Your own table, error rate or class priors.")
@click.option("--memory", type=SIZE, help="The core's arena, such as 4MiB. [default: up to 128MiB]")
@click.option(
    "--threads", type=click.IntRange(1, 256), default=1, metavar="N", help="Threads for each scene."
)
@scheduler_option
@scene_options
@overwrite_option
def classify(
    model_path: Path,
    scenes: tuple[Path, ...],
    out: Path,
    no_correction: bool,
    spatial: Path | None,
    scheduler: str | None,
    scene_options: SceneOptions,
    overwrite: bool,
    **options: Any,
) -> None:
    """Map scenes with the same core that flies, and so to the same bits.

    With several scenes, --out and each layer's option name folders. A rerun skips the scenes that are
    done, and a scene that fails does not stop the rest.
    """
    from orbayes.flight import Model
    from orbayes.ground.dataset.sources import find_scenes
    from orbayes.ground.maps.archive import classify_archive
    from orbayes.ground.maps.scenes import MapSettings
    from orbayes.ground.maps.spatial import changed_smoothing, read_spatial
    from orbayes.ground.maps.writing import MapFiles

    if model_path.is_dir():
        raise OrbayesError(f"{model_path} is a folder. Name a model, such as {model_path / 'sparse.orb'}.")
    model = Model.load(model_path)
    changes, priors = read_spatial(spatial, model.description.classes) if spatial else ({}, ())
    flags = {name: options.pop(name) for name in ("factor", "sweeps", "strength")}
    changes |= {name: value for name, value in flags.items() if value is not None}
    limits = {name: options.pop(name) for name in ("false_alarm_rate", "memory", "threads")}
    settings = MapSettings(
        changed_smoothing(model.smoothing, changes), priors, **limits, correction=not no_correction
    )
    sources = find_scenes(scenes, options=scene_options)
    files = MapFiles(out, **options)
    if len(sources) > 1 or out.is_dir() or not out.suffix:
        outcomes = classify_archive(model, sources, files, settings, scheduler=scheduler, overwrite=overwrite)
        _follow_archive(outcomes, len(sources), model, out)
    elif scheduler:
        raise click.UsageError(
            "--scheduler shares out whole scenes. Name a folder with --out, or leave it out."
        )
    else:
        _map_one(model, sources[0], files, settings, overwrite)


def _map_one(
    model: Model, source: SceneSource, files: MapFiles, settings: MapSettings, overwrite: bool
) -> None:
    from orbayes.ground.maps.scenes import write_map
    from orbayes.ground.report.tables import as_text, share_table
    from orbayes.ground.training.progress import Reporter

    with source.open() as scene, Reporter(shown=sys.stderr.isatty()).stage("Classifying") as advance:
        summary = write_map(model, scene, files, settings, overwrite=overwrite, progress=advance)
    counts = list(summary.counts.values()), summary.unknown_pixels, summary.no_data_pixels
    lines = [
        as_text(share_table(model.description.classes, *counts, summary.hectares)),
        f"\nScene: {summary.findings}.",
        f"The core took {summary.inference_seconds:.3f} s for {summary.pixels:,} pixels "
        f"({summary.isa}, {format_size(summary.arena_bytes)} of arena).",
        f"Wrote {', '.join(map(str, files.outputs))}.",
    ]
    result = {"model": model.id, **asdict(summary), **asdict(files)}
    finish(result, "\n".join(lines), warnings=summary.warnings)


def _follow_archive(
    outcomes: Iterable[TaskOutcome[MapSummary | None]], total: int, model: Model, out: Path
) -> None:
    scenes: dict[str, dict[str, Any]] = {}
    for number, outcome in enumerate(outcomes, 1):
        if outcome.error:
            scenes[outcome.name] = {"status": "failed", "error": outcome.error}
            news = f"failed. {outcome.error}"
        elif outcome.value is None:
            scenes[outcome.name], news = {"status": "skipped"}, "already done"
        else:
            scenes[outcome.name] = {"status": "mapped", **asdict(outcome.value)}
            unknown = outcome.value.unknown_pixels / outcome.value.pixels
            mapped_as = f"mapped, {unknown:.1%} unknown; {outcome.value.findings}"
            news = "\n  Warning: ".join([mapped_as, *outcome.value.warnings])
        click.echo(f"[{number}/{total}] {outcome.name}: {news}", err=True)
    mapped, skipped, failed = (
        sorted(name for name in scenes if scenes[name]["status"] == status)
        for status in ("mapped", "skipped", "failed")
    )
    totals = ("pixels", "unknown_pixels", "inference_seconds")
    result = {
        "model": model.id,
        **{key: sum(scenes[name][key] for name in mapped) for key in totals},
        "arena_bytes": max((scenes[name]["arena_bytes"] for name in mapped), default=0),
        "isa": ",".join(sorted({scenes[name]["isa"] for name in mapped})) or None,
        "mapped": len(mapped),
        "skipped": len(skipped),
        "failed": len(failed),
        "scenes": dict(sorted(scenes.items())),
    }
    summary = f"{out}: {len(mapped)} mapped, {len(skipped)} already done, {len(failed)} failed."
    finish(result, summary)
    if failed:
        raise OrbayesError(
            f"{len(failed)} of {total} scenes failed, first {failed[0]}: {scenes[failed[0]]['error']}\n"
            "A rerun does only the scenes that are left."
        )
