"""``orbayes simulate``"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option

_SHARE: dict[str, Any] = {"type": click.FloatRange(0, 1), "show_default": True}


@click.command()
@click.argument("scene", type=PATH, required=False)
@click.option("--sensor", type=PATH, required=True, help="The camera file.")
@click.option("--out", type=OUTPUT, required=True, metavar="NAME.hdr", help="The header to write.")
@click.option("--sun", type=click.FloatRange(5, 90), default=50, show_default=True, help="In degrees up.")
@click.option("--haze", default=0.1, help="The aerosol depth that the thickest bank adds.", **_SHARE)
@click.option("--cloud", default=0.2, help="The share under cloud.", **_SHARE)
@click.option("--water", default=0.3, help="Without a scene: the share of water.", **_SHARE)
@click.option("--snow", default=0.0, help="Without a scene: the share of snow.", **_SHARE)
@click.option(
    "--size", "shape", type=click.IntRange(1, 2**14), nargs=2, default=(256, 256), metavar="ROWS COLUMNS"
)
@click.option("--scale", type=click.FloatRange(1e-30, 1e30), help="In place of the scene's own.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@overwrite_option
def simulate(
    scene: Path | None,
    sensor: Path,
    out: Path,
    sun: float,
    haze: float,
    cloud: float,
    scale: float | None,
    **rest: Any,
) -> None:
    """Make a modelled capture of a camera, from a scene of reflectance or from nothing.

    It writes NAME.hdr, NAME.bip and NAME-truth.npy, where 1 is cloud, 2 shadow, 3 water, 4 land and 5 snow.
    """
    from orbayes.ground.scenes import open_scene
    from orbayes.ground.simulation import captures
    from orbayes.ground.simulation.atmosphere import Sky
    from orbayes.ground.simulation.weather import Weather

    with open_scene(scene, scale=scale, sensor=sensor) if scene else nullcontext() as opened:
        files = captures.simulate(sensor, out, Weather(Sky(sun), haze, cloud), opened, **rest)
    named = dict(zip(("header", "data", "truth"), files, strict=True))
    finish(named, "\n".join(map(str, files)))
