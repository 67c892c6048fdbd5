"""Training data that is modelled: from physics alone, from spectral libraries, and cloud over real scenes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.training_set import Tile, TrainingSet, hash_files
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.labels.colours import coloured
from orbayes.ground.scenes.options import Files, Merges, SceneOptions, as_list
from orbayes.ground.scenes.screening import with_statistics
from orbayes.ground.scenes.sensor import Camera, read_camera
from orbayes.ground.simulation.atmosphere import Sky
from orbayes.ground.simulation.camera import check_counts, radiometry_of, recorded
from orbayes.ground.simulation.libraries import Library, read_library
from orbayes.ground.simulation.pixels import CLASSES, LAND, library_pixels, starter_pixels
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, centres_of
from orbayes.ground.simulation.weather import Weather, under
from orbayes.shared.errors import BandMismatchError, LabelError
from orbayes.shared.formats.description import MAX_CLASSES, Band, Description, LandClass

_STARTER_PIXELS, _MOST_VALUES = 60_000, 12_000_000
_BLOCK = 8  # a library's pixels lie in squares of this side, so that their context is like a scene's
_CLOUDY_TILES, _CLOUDY_SIDE, _LABELLED_SHARE = 48, 32, 0.1
_SMILE = 5  # nanometres by which the ends of a sound range move across the swath
_NOT_VALIDATED = "none, since scores on simulated pixels are no forecast"
_UNTAUGHT = TrainingSet(Description((), ()), (), _NOT_VALIDATED, is_simulated=True)


def starter_training_set(sensor: str | PathLike[str], *, seed: int = 0) -> TrainingSet:
    """Simulated pixels of cloud (1), shadow (2), water (3), land (4) and snow (5), for a camera file.

    Plain gains in the file must give reflectance at the top of the atmosphere. Train with `starter_recipe`.
    """
    camera, random = read_camera(Path(sensor)), _random(seed)
    radiometry, used = _radiometry(empty := _empty(camera))
    count = min(_STARTER_PIXELS, _MOST_VALUES // len(used))
    may_saturate = bool(np.isinf(camera.saturation[used]).all())
    signal, classes = starter_pixels(
        radiometry, count, camera.wavelength_error, random, may_saturate=may_saturate
    )
    check_counts(camera, np.median(signal[classes == LAND], axis=0), used, "usual land")
    counts = recorded(signal, camera, used, random)
    tile = _tile(counts[:, None], classes[:, None], "Simulated pixels", camera.exposure)
    return _joined(replace(empty, has_many_skies=True), [tile], CLASSES)


def libraries_among(
    files: Files, options: SceneOptions, field: str | None
) -> tuple[dict[Path, Library], Files]:
    """The spectral libraries, and the other files."""
    found = [
        (f, None if isinstance(f, np.ndarray) else read_library(Path(f), field, options.scale))
        for f in as_list(files)
    ]
    return {Path(str(file)): each for file, each in found if each}, [file for file, each in found if not each]


def completed(
    scenes: TrainingSet | None,
    libraries: Mapping[Path, Library],
    options: SceneOptions,
    merges: Merges,
    seed: int,
) -> TrainingSet:
    """With what a camera file tells of the scenes, and with pixels made from the libraries.

    Those have the bands of the scenes, or else of the camera, or else of the first library.
    """
    camera = read_camera(Path(options.sensor)) if options.sensor else None
    if scenes and camera:
        own = radiometry_of(camera, _used(scenes.description.bands)) if camera.is_radiance else None
        training_set = replace(scenes, radiometry=own, is_simulated=True)
    elif scenes:
        training_set = scenes
    elif camera:
        bands = [
            replace(b, used=b.used and all(each.covers(b) for each in libraries.values()))
            for b in camera.bands
        ]
        training_set = _empty(replace(camera, bands=tuple(bands)))
    else:
        first = next(iter(libraries.values()))
        bands, ones = [replace(band, gain=first.scale) for band in first.bands], np.ones(len(first.bands))
        own = Radiometry(tuple(bands), "surface reflectance", 0 * ones, ones / first.scale, Sky())
        training_set = replace(_UNTAUGHT, description=Description(own.bands, ()), radiometry=own)
    if not libraries:
        return training_set

    random, (radiometry, used) = _random(seed), _radiometry(training_set)
    merged = {str(old).strip().casefold(): new for new, members in merges.items() for old in members}
    named = np.array(
        [merged.get(name.casefold(), name) for each in libraries.values() for name in each.classes]
    )
    spectra = np.vstack([each.in_bands(radiometry.bands, path) for path, each in libraries.items()])
    names, classes = np.unique(named[named != "none"], return_inverse=True)
    if not (1 if scenes else 2) <= len(names) <= MAX_CLASSES - len(training_set.description.classes):
        raise LabelError(
            f"The libraries name {len(names):,} classes. Choose 2 to {MAX_CLASSES} with --field."
        )
    width = _BLOCK if scenes and min(scenes.tiles[0].cube.shape[:2]) > 1 else 1
    mixed, classes = library_pixels(spectra[named != "none"], classes, radiometry, width**2, random)
    light = radiometry.light(radiometry.sky)
    signal = light.path + light.gain * mixed
    cube: Floats = np.zeros((len(mixed), len(used)))
    cube[:, used] = signal + radiometry.zero
    if camera:
        check_counts(camera, np.median(signal, axis=0), used, "usual ground")
        cube = recorded(signal, camera, used, random)
    cube, exposure = cube.reshape(-1, width, len(used)), camera.exposure if camera else None
    tile = _tile(cube, classes.reshape(-1, width), "Spectral libraries", exposure)
    hashes = {**training_set.input_hashes, **hash_files(libraries)}
    return _joined(replace(training_set, merges=merges, input_hashes=hashes), [tile], names.tolist())


def with_weather(training_set: TrainingSet, *, seed: int = 0) -> TrainingSet:
    """With the classes cloud and shadow, learnt from copies of its scenes under simulated clouds."""
    random, (radiometry, used), tiles = _random(seed), _radiometry(training_set), []
    labelled = [tile for tile in training_set.tiles if (tile.training != UNLABELLED).any()]
    for number in range(_CLOUDY_TILES):
        tile = labelled[random.integers(len(labelled))]
        half = _CLOUDY_SIDE // 2 if min(tile.training.shape) > 1 else _CLOUDY_SIDE**2 // 8
        centre = random.choice(np.argwhere(tile.training >= 0))
        cube = tile.cube[tuple(slice(max(at - half, 0), at + half) for at in centre)].copy()
        share, size, height = random.uniform(0.2, 0.7), random.uniform(12, 40), 0.3 * 30 ** random.random()
        depths = (1, 2 * 30 ** random.random())
        weather = Weather(radiometry.sky, 0, share, size, cloud_height=height, cloud_depths=depths)
        sight = under(weather, cube[..., used], radiometry, seed + number)
        cube[..., used], is_taught = sight.cube, random.random(sight.cloud.shape) < _LABELLED_SHARE
        is_taught &= ~np.isnan(cube[..., 0])
        classes = np.select([sight.cloud & is_taught, sight.shadow & is_taught], [0, 1], UNLABELLED)
        cloudy = _tile(cube, classes, "Simulated clouds", tile.exposure_time)
        tiles.append(replace(cloudy, sun_elevation=tile.sun_elevation))
    return _joined(training_set, tiles, CLASSES[:2])


def _random(seed: int) -> np.random.Generator:
    """Not the stream by which training samples pixels, which would then pick them by their class."""
    return np.random.default_rng(seed).spawn(1)[0]


def _used(bands: Sequence[Band]) -> NDArray[np.bool_]:
    return np.array([band.used for band in bands])


def _empty(camera: Camera) -> TrainingSet:
    centres, used = centres_of(camera.bands), _used(camera.bands)
    beyond = (centres < centres[used].min(initial=np.inf)) | (centres > centres[used].max(initial=0))
    if not (used := used & (np.abs(centres[:, None] - centres[beyond]) > _SMILE).all(axis=1)).any():
        raise BandMismatchError(f"No sound band of {camera.path} is left. Libraries must reach its range.")
    bands = tuple(replace(band, used=bool(each)) for band, each in zip(camera.bands, used, strict=True))
    own, hashes = radiometry_of(camera, used), hash_files([camera.path])
    return replace(_UNTAUGHT, description=Description(bands, ()), input_hashes=hashes, radiometry=own)


def _radiometry(training_set: TrainingSet) -> tuple[Radiometry, NDArray[np.bool_]]:
    bands, used = training_set.description.bands, _used(training_set.description.bands)
    if training_set.radiometry:
        return training_set.radiometry, used
    spectra = np.vstack([tile.cube[::3, ::3, used].reshape(-1, used.sum()) for tile in training_set.tiles])
    spectra = spectra[~np.isnan(spectra[:, 0])]
    return Radiometry.of(spectra, [band for band in bands if band.used], training_set.sun_elevation), used


def _tile(cube: Floats, classes: NDArray[np.integer], name: str, exposure: float | None) -> Tile:
    held_out = np.full(classes.shape, UNLABELLED, np.int16)
    return Tile(cube.astype(np.float32), classes.astype(np.int16), held_out, name, exposure_time=exposure)


def _joined(training_set: TrainingSet, tiles: Sequence[Tile], names: Sequence[str]) -> TrainingSet:
    """The tiles' labels index `names`. One that is no class's name or id gets its own number or the next."""
    classes, indices = list(training_set.description.classes), {}
    for name in sorted(names, key=lambda name: int(name) if name.isdecimal() else np.inf):
        known = [name.casefold() in (each.name.casefold(), str(each.id)) for each in classes]
        if not any(known):
            number = max(classes[-1].id + 1 if classes else 1, int(name) if name.isdecimal() else 0)
            classes.append(LandClass(number, name, ""))
        indices[name] = [*known, True].index(True)
    index_of = np.array([*map(indices.get, names), UNLABELLED], np.int16)
    tiles = [replace(tile, training=index_of[tile.training]) for tile in tiles]
    bands, weights = training_set.description.bands, training_set.class_weights
    bands = bands if training_set.tiles else with_statistics(bands, [tile.cube for tile in tiles])
    return replace(
        training_set,
        description=replace(training_set.description, bands=bands, classes=coloured(classes)),
        tiles=(*training_set.tiles, *tiles),
        class_weights=weights and (*weights, *[1.0] * (len(classes) - len(weights))),
        labelled_pixels=training_set.labelled_pixels + sum(int((tile.training >= 0).sum()) for tile in tiles),
    )
