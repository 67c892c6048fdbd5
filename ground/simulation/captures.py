"""Modelled captures of a camera, with their headers and their truth."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.scenes import Scene
from orbayes.ground.scenes.sensor import read_camera
from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.camera import check_counts, radiometry_of, recorded
from orbayes.ground.simulation.pixels import CLOUD, LAND, SHADOW, SNOW, WATER, land
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, responses
from orbayes.ground.simulation.weather import Weather, ranks, under
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable, whole_file, write_whole

MOST_VALUES = 10**8  # a capture is made in memory, at about 40 bytes a value
_FIELDS, _FIELD_SIZE = 8, 6  # kinds of each ground in a capture, and their size in pixels


def simulate(
    sensor: str | PathLike[str],
    header: Path,
    weather: Weather,
    scene: Scene | None = None,
    *,
    shape: tuple[int, int] = (256, 256),
    water: float = 0.3,
    snow: float = 0.0,
    seed: int = 0,
    overwrite: bool = False,
) -> tuple[Path, Path, Path]:
    """Write an ENVI header, its data, and a map of a starter model's class ids. Returns the three.

    The ground is that of `scene`, opened with this `sensor`, and then only cloud and shadow are in the map.
    Or it is made up, with these shares of `water` and `snow`.
    """
    camera, random = read_camera(Path(sensor)), np.random.default_rng(seed)
    shape, bands = (scene.grid.shape, scene.bands) if scene else (shape, camera.bands)
    if np.prod(shape) * len(bands) > MOST_VALUES:
        raise OrbayesError(f"A simulated capture may have {MOST_VALUES:,} values. Choose fewer pixels.")
    files = (
        header.with_suffix(".hdr"),
        header.with_suffix(".bip"),
        header.with_name(f"{header.stem}-truth.npy"),
    )
    for file in files:
        check_writable(file, overwrite=overwrite, inputs=scene.files if scene else [camera.path])
    radiometry = radiometry_of(camera, used := np.array([band.used for band in bands]))
    if scene:
        cube, truth = scene.values()[..., used], np.zeros(shape, np.uint8)
        camera = replace(camera, noise=0 * camera.noise)  # which the scene has been given
    else:
        cube, truth = _ground(radiometry, shape, water, snow, random)
        check_counts(camera, 0.2 * radiometry.white, used, "usual land")
    sight = under(weather, cube, radiometry, seed)
    truth[sight.shadow & (truth != WATER + 1)], truth[sight.cloud] = SHADOW + 1, CLOUD + 1
    counts = recorded(sight.cube - radiometry.zero.astype(np.float32), camera, used, random)
    is_counts = any(band.gain != 1 for band in bands) and np.nanmax(counts) <= np.iinfo(np.uint16).max
    counts[np.isnan(cube[..., 0])], truth[np.isnan(cube[..., 0])] = 0, 0
    entries = {
        **{"lines": shape[0], "samples": shape[1], "bands": len(bands), "interleave": "bip", "byte order": 0},
        **{"data type": 12 if is_counts else 4, "description": "{Simulated}", "wavelength units": "nm"},
        "wavelength": "{" + ", ".join(str(band.wavelength) for band in bands) + "}",
        "sun elevation": weather.sky.sun_elevation,
        **({"exposure time": camera.exposure} if camera.exposure else {}),
    }
    with whole_file(files[1], overwrite=overwrite) as draft:
        (counts.round().clip(0).astype("<u2") if is_counts else counts.astype("<f4")).tofile(draft)
    with whole_file(files[2], overwrite=overwrite) as draft, draft.open("wb") as stream:
        np.save(stream, truth)
    text = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
    write_whole(files[0], text.encode(), overwrite=overwrite)
    return files


def _ground(
    radiometry: Radiometry, shape: tuple[int, int], water: float, snow: float, random: np.random.Generator
) -> tuple[Floats, NDArray[np.uint8]]:
    """Stored values under the camera's own sky, and class ids. Water lies lowest, and snow highest."""
    height = ranks(shape, max(shape) / 10, random)
    truth = np.select([height < water, height > 1 - snow], [WATER, SNOW], LAND)
    makers = {WATER: surfaces.water, LAND: land, SNOW: surfaces.snow}
    spectra = np.zeros((SNOW + 1, _FIELDS, len(radiometry.bands)), np.float32)
    for kind, make in makers.items():
        spectra[kind] = make(_FIELDS, random) @ responses(radiometry.bands)
    ground = spectra[truth, (_FIELDS * ranks(shape, _FIELD_SIZE, random)).astype(int).clip(max=_FIELDS - 1)]
    light = radiometry.light(radiometry.sky)
    cube = radiometry.zero + light.path + light.gain * ground * random.uniform(0.95, 1, (*shape, 1))
    return cube.astype(np.float32), (truth + 1).astype(np.uint8)
