"""Memory and speed of ``orbayes classify`` on a scene far larger than the memory that it may use.

    python -m benchmarks.large_scene MODEL.orb [--size 10GB] [--format bil] [--probabilities] [--folder PLACE]

The scene is Indian Pines, repeated, so the model must be one trained on it. In the same run the command
is compared with reading the file through GDAL and with the core alone on pixels that are in memory.
Both passes over the file start with it dropped from the page cache, unless --cached is given.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

from orbayes.flight import Model, classify
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.shared.cli.options import PATH, SIZE
from orbayes.shared.units import format_size

MOST_RSS = 500 * 2**20
LEAST_SPEED = 0.5
FORMATS = {
    **{order: {"driver": "ENVI", "interleave": order} for order in ("bil", "bip", "bsq")},
    "tif": {"driver": "GTiff", "tiled": True, "interleave": "pixel", "bigtiff": "yes"},
}
# A child's peak RSS starts from its parent's, so a bare interpreter stands between this one and the command.
WATCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)
"""


def windows(dataset: rasterio.DatasetReader) -> list[Window]:
    """Whole tiles, or strips of about 32 MiB."""
    if dataset.block_shapes[0][1] < dataset.width:
        return [window for _, window in dataset.block_windows(1)]
    step = max(1, 2**24 // (dataset.width * dataset.count))
    return [
        Window(0, row, dataset.width, min(step, dataset.height - row))
        for row in range(0, dataset.height, step)
    ]


def write_scene(path: Path, cube: np.ndarray, side: int, profile: dict) -> None:
    bands = np.ascontiguousarray(np.moveaxis(cube, -1, 0))
    place = {"crs": "EPSG:32616", "transform": from_origin(400_000, 4_500_000, 20, 20)}
    size = {"width": side, "height": side, "count": len(bands), "dtype": cube.dtype}
    with rasterio.open(path, "w", **size, **place, **profile) as dataset:
        for window in windows(dataset):
            rows, columns = (np.arange(*span) for span in window.toranges())
            dataset.write(bands.take(rows, 1, mode="wrap").take(columns, 2, mode="wrap"), window=window)


def settle(path: Path, cached: bool) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        if not cached:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def reading_seconds(path: Path) -> float:
    started = time.perf_counter()
    with rasterio.open(path) as dataset:
        for window in windows(dataset):
            dataset.read(window=window)
    return time.perf_counter() - started


def core_seconds_a_pixel(model: Model, cube: np.ndarray) -> float:
    """The best of five runs on a block that needs no windows."""
    block = np.tile(cube, (4, 4, 1))
    memory = model.memory_needed(block.shape[1])[1]
    return min(classify(model, block, memory=memory).seconds for _ in range(5)) / block[..., 0].size


@click.command(help=__doc__)
@click.argument("model_path", type=PATH)
@click.option("--size", type=SIZE, default="10GB")
@click.option("--format", "layout", type=click.Choice(list(FORMATS)), default="bil")
@click.option(
    "--probabilities", is_flag=True, help="Write confidence and probabilities too; speed is not judged."
)
@click.option("--cached", is_flag=True, help="Leave the scene in the page cache.")
@click.option("--folder", type=PATH, help="Where the scene lies until the run ends.")
def main(
    model_path: Path, size: int, layout: str, probabilities: bool, cached: bool, folder: Path | None
) -> None:
    cube = load_indian_pines().cube
    side = int(np.ceil(np.sqrt(size / cube[0, 0].nbytes)))
    with TemporaryDirectory(dir=folder) as place, rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
        scene = Path(place, f"scene.{layout}")
        write_scene(scene, cube, side, FORMATS[layout])
        settle(scene, cached)
        reading = reading_seconds(scene)
        core = side**2 * core_seconds_a_pixel(Model.load(model_path), cube)
        settle(scene, cached)
        command = [Path(sys.executable).with_name("orbayes"), "classify", model_path, scene, "--json"]
        for flag in ("out", "confidence", "probabilities") if probabilities else ("out",):
            command += [f"--{flag}", Path(place, f"{flag}.tif")]
        started = time.perf_counter()
        run = subprocess.run([sys.executable, "-c", WATCHER, *command], stdout=subprocess.PIPE, check=True)
        whole = time.perf_counter() - started
        told, rss = map(json.loads, run.stdout.splitlines())
        stored = scene.stat().st_size

    speed = max(reading, core) / whole
    click.echo(
        f"Scene             {side:,} x {side:,} x {cube.shape[2]} uint16, {layout}, {stored / 1e9:.2f} GB\n"
        f"Reading alone     {reading:.1f} s\n"
        f"The core alone    {core:.1f} s ({told['isa']})\n"
        f"orbayes classify  {whole:.1f} s, {told['inference_seconds']:.1f} s of it in the core\n"
        f"Speed             {speed:.2f} of the slower of the two (at least {LEAST_SPEED})\n"
        f"Peak RSS          {format_size(rss)} (under {format_size(MOST_RSS)})"
    )
    sys.exit(told["pixels"] != side**2 or rss >= MOST_RSS or (speed < LEAST_SPEED and not probabilities))


if __name__ == "__main__":
    main()
