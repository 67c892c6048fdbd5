"""``orbayes pack``"""

from pathlib import Path

import click

from orbayes.flight.core.settings import FACTORS, Smoothing
from orbayes.ground.commands.options import scene_options
from orbayes.ground.scenes.options import SceneOptions
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option
from orbayes.shared.files import check_writable, write_whole


@click.command()
@click.argument("network", metavar="NETWORK.onnx", type=PATH)
@click.option("--out", type=OUTPUT, required=True, metavar="MODEL.orb", help="The model image to write.")
@click.option(
    "--calibrate",
    type=PATH,
    multiple=True,
    required=True,
    metavar="SCENE",
    help="Measure the network's 16-bit ranges on this scene. Repeat for more.",
)
@click.option(
    "--classes", metavar="CLASS,...", help="Each output's id or name. [default: the network's, or 1,2,...]"
)
@click.option(
    "--smooth",
    type=click.Choice(FACTORS, False),
    default="none",
    show_default=True,
    help="The model's spatial factor.",
)
@scene_options
@overwrite_option
def pack(
    network: Path,
    out: Path,
    calibrate: tuple[Path, ...],
    classes: str | None,
    smooth: str,
    scene_options: SceneOptions,
    overwrite: bool,
) -> None:
    """Make a model image from a per-pixel ReLU network in ONNX, and compare it with ONNX Runtime."""
    from orbayes.ground.dataset.sources import find_scenes
    from orbayes.ground.inspection import describe_model
    from orbayes.ground.model.onnx_import.conversion import pack_onnx

    check_writable(out, overwrite=overwrite)
    scenes = find_scenes(calibrate, options=scene_options)
    packed = pack_onnx(network, scenes, classes.split(",") if classes else (), Smoothing(smooth))
    write_whole(out, packed.model.image, overwrite=overwrite)
    facts, text = describe_model(packed.model)
    facts |= {"model": out, "pixels": packed.pixels, "agreement": packed.agreement, "notes": packed.notes}
    summary = (
        f"{text}\n\nWrote {out}. The core gives ONNX Runtime's class for {packed.agreement:.2%} of "
        f"{packed.pixels:,} calibration pixels."
    )
    finish(facts, summary, warnings=packed.notes)
