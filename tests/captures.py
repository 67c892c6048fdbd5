"""Writes captures as a camera would."""

import numpy as np

MAP_INFO = "map info = {UTM, 1, 1, 500000, 4480000, 20, 20, 16, North, WGS-84}\n"

_AXES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}
_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13}


def write_envi(path, cube, interleave="bil", extra="", offset=0):
    """Returns the header's path."""
    path.write_bytes(bytes(offset) + np.transpose(cube, _AXES[interleave]).tobytes())
    rows, columns, bands = cube.shape
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = {bands}\nheader offset = {offset}\n"
        f"data type = {_TYPES[cube.dtype.str[1:]]}\ninterleave = {interleave}\n"
        f"byte order = {int(cube.dtype.str[0] == '>')}\n{extra}"
    )
    return path.with_suffix(".hdr")


def awkward(cube, seed=0):
    """Floats with what a failing sensor gives: saturation, NaN, infinity, denormals and both zeros."""
    rng = np.random.default_rng(seed)
    spoiled = cube.astype(np.float32)
    values = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-42, -1e-42, -0.0, 0.0, 65535, 1e9]
    spoiled.flat[rng.choice(spoiled.size, 8 * len(values), replace=False)] = values * 8
    spoiled[1, 1], spoiled[2, 3] = 3e38, -1e-40
    return spoiled
