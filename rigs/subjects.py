"""The programs, models and captures that the core's benchmarks and tests measure."""

import fcntl
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "bench"
# HYPSO-1's nominal capture.
ROWS, COLUMNS, BANDS = 956, 684, 120


@cache
def build(target: str, product: str = "orbayes-classify") -> Path:
    """Make one product of csrc/Makefile."""
    path = ROOT / "build" / "csrc" / target / product
    command = ["make", "-s", "-C", ROOT / "csrc", f"TARGET={target}", f"BUILD={path.parent}", path]
    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent / "lock").open("w") as lock:  # tests run side by side
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, check=True)
    return path


def indian_pines(bands: int) -> NDArray[np.uint16]:
    from orbayes.ground.dataset.indian_pines import load_indian_pines

    return fewer_bands(load_indian_pines().cube, bands)


def fewer_bands(cube: NDArray[np.uint16], bands: int) -> NDArray[np.uint16]:
    """A copy with this many of the bands, evenly spaced."""
    return cube[..., np.linspace(0, cube.shape[-1] - 1, bands).round().astype(int)]


def trained_run(bands: int, context: str) -> Path:
    """A run of the default recipe on the thesis split (17 classes), trained once and kept.

    It is told the wavelengths, as a mission's model would be.
    """
    folder = CACHE / f"{bands}-bands-context-{context}"
    if not (folder / "metrics.json").exists():
        from orbayes.ground import Recipe, load_training_set, train
        from orbayes.ground.dataset.indian_pines import load_indian_pines

        pines = load_indian_pines()
        loaded = load_training_set(indian_pines(bands), pines.split().training)
        stated = zip(loaded.description.bands, fewer_bands(np.array(pines.wavelengths), bands), strict=True)
        named = tuple(replace(band, wavelength=float(wavelength)) for band, wavelength in stated)
        training_set = replace(loaded, description=replace(loaded.description, bands=named))
        train(training_set, folder, Recipe(context=context, student=False), report=False)
    return folder


def tiled(cube: NDArray[np.uint16], rows: int, columns: int) -> NDArray[np.uint16]:
    return np.ascontiguousarray(
        cube[np.ix_(np.arange(rows) % cube.shape[0], np.arange(columns) % cube.shape[1])]
    )


def write_capture(path: Path, cube: NDArray[np.uint16], rows: int, columns: int = COLUMNS) -> Path:
    """Repeat a cube into a BIL file of any height. Returns the header's path."""
    strip = np.ascontiguousarray(tiled(cube, len(cube), columns).transpose(0, 2, 1), "<u2")
    with path.open("wb") as file:
        for top in range(0, rows, len(strip)):
            file.write(strip[: rows - top].data)
    header = path.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = {cube.shape[2]}\n"
        "data type = 12\ninterleave = bil\n"
    )
    return header
