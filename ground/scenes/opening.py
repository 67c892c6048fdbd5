"""From a path to a scene."""

from pathlib import Path
from typing import Any

from orbayes.ground.scenes.formats.arrays import Wanted
from orbayes.ground.scenes.formats.detection import open_reader
from orbayes.ground.scenes.formats.stack import StackReader
from orbayes.ground.scenes.options import Files, SceneOptions, as_list
from orbayes.ground.scenes.scene import Scene
from orbayes.ground.scenes.sensor import read_camera
from orbayes.ground.scenes.wavelengths import select_bands
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import MAX_BANDS

MAX_ROWS, MAX_COLUMNS = 2**30, 2**20  # those of the flight core


def open_scene(source: Files, index: int | None = None, **choices: Any) -> Scene:
    """Open a file or an array, or a list of either as bands, to be read a window at a time and then closed.

    `index` is the date to take from a series, from 0. The other keywords are those of `SceneOptions`.
    """
    options = SceneOptions(**choices)
    bands, sensor, band_axis = options.bands, options.sensor, options.band_axis
    names = [options.variable] if isinstance(options.variable, str) else options.variable or (None,)
    readers = [
        open_reader(each, Wanted(name, index, band_axis)) for each in as_list(source) for name in names
    ]
    reader = readers[0] if len(readers) == 1 else StackReader(readers)
    chosen = range(len(reader.bands)) if bands is None else select_bands(bands, reader.bands, reader.name)
    if len(chosen) > MAX_BANDS:
        raise OrbayesError(
            f"{reader.name} has {len(chosen):,} bands, and the limit is {MAX_BANDS:,}. Choose some with "
            "--bands, or name an array's axis of bands with --band-axis."
        )
    if reader.grid.rows > MAX_ROWS or reader.grid.columns > MAX_COLUMNS:
        raise OrbayesError(
            f"{reader.name} has {reader.grid.rows:,} rows of {reader.grid.columns:,} pixels, and the limit "
            f"is {MAX_ROWS:,} rows of {MAX_COLUMNS:,}. Cut it into tiles."
        )
    scene = Scene(reader, chosen, options.nodata, options.scale, options.offset)
    scene.bands_are_chosen = bands is not None
    if sensor is None:
        return scene
    from orbayes.ground.simulation.resampling import CameraReader  # brings scipy

    camera = CameraReader(scene, read_camera(Path(sensor)))
    return Scene(camera, range(len(camera.bands)))
