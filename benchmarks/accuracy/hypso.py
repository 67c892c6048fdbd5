"""Modelled captures of HYPSO-1, which share nothing with the simulator that training uses.

The camera is its real calibration, with gains, stripes and smile for each column. Land and snow are from the
USGS library, and skies and clouds are from libRadtran (Emde et al. 2016). Its results are kept in
`hypso_skies.csv`. To make them again, with conda-forge's `rubin-libradtran` on the path:

    python -m benchmarks.accuracy.hypso
"""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from rigs.reference_data import REFERENCE_DATA

_TABLE = Path(__file__).with_name("hypso_skies.csv")
_NANOMETRES = np.arange(375, 816)
_ALBEDOS = (0, 0.45, 0.9)
_SHAPE = (48, 171)  # every fourth column of the camera
_WIDTH, _DARK, _SATURATION, _READ_NOISE, _EXPOSURE = 5.0, 72, 36_855, 12, 30.0  # nm, counts of 9 binned; ms
# Usual shapes of blue, green and muddy water, with the glint of a calm day.
_SEA_AT = (400, 440, 490, 550, 600, 670, 700, 750, 800)
_SEAS = 0.004 + np.array([
    (0.035, 0.028, 0.018, 0.005, 0.001, 0.0005, 0.0003, 0, 0),
    (0.008, 0.009, 0.014, 0.018, 0.007, 0.004, 0.004, 0.001, 0.001),
    (0.020, 0.030, 0.050, 0.080, 0.070, 0.055, 0.050, 0.018, 0.018),
])  # fmt: skip
CLOUD, SHADOW, WATER, LAND, SNOW = range(1, 6)
# The shares of cloud and of water, and what the rest is.
CAPTURES = {
    "Coast": (0.2, 0.5, "green"),
    "Open sea": (0.0, 1.0, "green"),
    "Desert": (0.0, 0.0, "sand"),
    "Snow": (0.0, 0.0, "snow"),
    "90% cloud": (0.9, 0.5, "green"),
}


@dataclass(frozen=True)
class Sky:
    atmosphere: str
    sun_elevation: int
    aerosol: int  # Shettle's type: 1 rural, 4 maritime, 5 urban
    visibility: int  # kilometres
    cloud_top: float  # kilometres
    cloud_depth: int


SKIES = (
    Sky("midlatitude_summer", 55, 4, 40, 2, 12),
    Sky("tropics", 70, 1, 20, 4, 30),
    Sky("subarctic_winter", 20, 1, 80, 1.5, 20),
    Sky("US-standard", 38, 5, 30, 3, 6),
)


def write_camera_file(path: Path) -> None:
    """What a payload team knows: the middle of the swath, with three gains of 0."""
    camera = np.load(REFERENCE_DATA / "hypso/hypso1_camera.npz")
    gains = np.median(camera["gains"], axis=0) / (_EXPOSURE / 1000)
    rows = zip(camera["wavelengths_nm"], gains, strict=True)
    path.write_text(
        "wavelength,width,radiance_gain,radiance_offset,noise,saturation,wavelength_error,exposure\n"
        + "".join(
            f"{nm},{_WIDTH},{g},{-_DARK * g},{_READ_NOISE},{_SATURATION},1,{_EXPOSURE}\n" for nm, g in rows
        )
    )


def write_capture(header: Path, kind: str, sky: int, *, is_flawed: bool) -> NDArray:
    """Returns its class ids. A flawed one has each column's gains, stripes and smile, and a shift of 1 nm."""
    random, camera = np.random.default_rng(sky), dict(np.load(REFERENCE_DATA / "hypso/hypso1_camera.npz"))
    radiance, ids = _radiance(kind, sky, random)
    centres, gains = np.tile(camera["wavelengths_nm"], (_SHAPE[1], 1)), np.median(camera["gains"], axis=0)
    if is_flawed:
        centres, gains = camera["smile_nm"][::4] + 1, camera["gains"][::4] * camera["stripes"][::4]
    responses = np.exp(-4 * np.log(2) * ((_NANOMETRES[:, None] - centres[:, None]) / _WIDTH) ** 2)
    seen = (radiance.swapaxes(0, 1) @ (responses / responses.sum(axis=1, keepdims=True))).swapaxes(0, 1)
    exposure = random.uniform(20, 35)
    signal = np.divide(seen * exposure / 1000, gains, out=np.zeros_like(seen), where=gains > 0)
    counts = _DARK + random.normal(signal, np.sqrt(_READ_NOISE**2 + signal / 2))
    counts.round().clip(0, _SATURATION).astype("<u2").tofile(header.with_suffix(".bip"))
    header.write_text(
        f"ENVI\nsamples = {_SHAPE[1]}\nlines = {_SHAPE[0]}\nbands = {counts.shape[2]}\ndata type = 12\n"
        f"interleave = bip\nbyte order = 0\nsun elevation = {SKIES[sky].sun_elevation}\n"
        f"exposure time = {exposure}\n"
    )
    return ids


def _radiance(kind: str, sky: int, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    def ranks(size: float) -> NDArray:
        order = gaussian_filter(random.standard_normal(_SHAPE), size).argsort(axis=None).argsort()
        return order.reshape(_SHAPE) / order.size

    def fields(spectra: NDArray) -> NDArray:
        return random.choice(spectra, 12)[(12 * ranks(6)).astype(int)] * random.uniform(0.85, 1, (*_SHAPE, 1))

    (cloud, water, rest), library = CAPTURES[kind], _library()
    green = ranks(4)[..., None] ** 0.5 * (rest == "green")
    dry = green * fields(library["leaves"]) * 0.7 + (1 - green) * fields(
        library[{"green": "soil"}.get(rest, rest)]
    )
    is_water, is_cloud = ranks(15) < water, ranks(5) < cloud
    is_shadow = np.roll(is_cloud, (4, 3), (0, 1)) & ~is_cloud
    ground = np.where(is_water[..., None], fields(library["water"]), dry)
    *radiances, direct = np.loadtxt(_TABLE, delimiter=",", skiprows=1)[:, 1 + 7 * sky :][:, :7].T
    clear = _over(ground * (1 - 0.85 * direct * is_shadow[..., None]), *radiances[:3])
    radiance = np.where(is_cloud[..., None], _over(ground, *radiances[3:]), clear)
    return radiance, np.select(
        [is_cloud, is_water, is_shadow, rest == "snow"], [CLOUD, WATER, SHADOW, SNOW], LAND
    )


def _over(ground: NDArray, black: NDArray, grey: NDArray, white: NDArray) -> NDArray:
    """Radiance is black + T r / (1 - S r) for ground of reflectance r, which three grounds determine."""
    first, second = _ALBEDOS[1] / (grey - black).clip(1e-6), _ALBEDOS[2] / (white - black).clip(1e-6)
    return black + ground / (first + (second - first) * (ground - _ALBEDOS[1]) / (_ALBEDOS[2] - _ALBEDOS[1]))


def _library() -> dict[str, NDArray]:
    """Its spectra have groups but no names, so they are picked by their shapes. It has no sea."""
    stored = np.load(REFERENCE_DATA / "library_usgs.npz")
    x, group, nm = stored["x"], stored["y"] - stored["y"].min(), stored["nm"]
    blue, red, near, far = (x[:, np.abs(nm - at).argmin()] for at in (480, 660, 800, 1650))
    chosen = {
        "leaves": (group == 2) & (near > 2 * red),
        "soil": (group == 1) & (red > 1.3 * blue) & (red < 0.3) & (near > red),
        "sand": (group == 1) & (red > 1.3 * blue) & (red > 0.3) & (red < 0.55) & (near > red),
        "snow": (group == 3) & (blue > 0.5) & (far < 0.2),
    }
    seas = np.array([np.interp(_NANOMETRES, _SEA_AT, each) for each in _SEAS])
    return {"water": seas} | {
        name: np.array([np.interp(_NANOMETRES, nm, s) for s in x[each]]) for name, each in chosen.items()
    }


def _run(sky: Sky, albedo: float, is_cloudy: bool) -> NDArray:
    """Direct and diffuse light on the ground, and the radiance at nadir from orbit in W/m²/sr/µm."""
    data = Path(str(shutil.which("uvspec"))).parents[1] / "share/libRadtran/data"
    cards = [
        *(f"data_files_path {data}", f"atmosphere_file {sky.atmosphere}", f"sza {90 - sky.sun_elevation}"),
        *(
            f"source solar {data}/solar_flux/kurudz_1.0nm.dat",
            f"wavelength {_NANOMETRES[0]} {_NANOMETRES[-1]}",
        ),
        *("aerosol_default", f"aerosol_haze {sky.aerosol}", f"aerosol_visibility {sky.visibility}"),
        *(f"albedo {albedo}", "number_of_streams 8", "umu 1", "phi 0", "zout sur toa", "quiet"),
        *(["wc_file 1D layer", f"wc_modify tau550 set {sky.cloud_depth}"] * is_cloudy),
        "output_user edir edn uu",
    ]
    with TemporaryDirectory() as folder:
        Path(folder, "layer").write_text(f"{sky.cloud_top} 0 0\n{sky.cloud_top - 0.5} 0.2 10\n")
        typed = "".join(f"{card}\n" for card in cards)
        printed = subprocess.run(
            ["uvspec"], input=typed, cwd=folder, capture_output=True, text=True, check=True
        )
    values = np.loadtxt(printed.stdout.splitlines())
    return np.c_[values[::2, :2], values[1::2, 2]].T


def main() -> None:
    columns, header = [_NANOMETRES], ["nanometres"]
    for sky in SKIES:
        runs = [_run(sky, albedo, is_cloudy) for is_cloudy in (False, True) for albedo in _ALBEDOS]
        columns += [*(run[2] for run in runs), runs[0][0] / (runs[0][0] + runs[0][1])]
        parts = [f"{cover} over {albedo}" for cover in ("clear", "cloud") for albedo in _ALBEDOS]
        header += [f"{sky.atmosphere} {part}" for part in (*parts, "direct share")]
    np.savetxt(_TABLE, np.transpose(columns), "%.4g", ",", header=",".join(header), comments="")


if __name__ == "__main__":
    main()
