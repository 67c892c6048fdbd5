"""Writes the two tables of ``ground/simulation`` with the 6S radiative transfer code (Vermote et al. 1997).

It takes about four minutes, with conda-forge's ``sixs`` on the path. The camera looks straight down from
orbit, on ground at sea level.
"""

import re
import subprocess
from itertools import product
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parents[1] / "ground" / "simulation"
AEROSOLS = {"continental": 1, "maritime": 2, "urban": 3, "desert": 5, "smoke": 6}
DEPTHS, ZENITHS = (0, 0.2, 0.55, 1.2), (10, 40, 58, 72)
# Scattering is smooth along the spectrum, and these are among the wavelengths at which 6S solves it.
NODES = (350, 412, 470, 550, 670, 860, 1240, 1650, 2250)
# The sun's zenith angle and the column of water vapour, which together set the path through the gases.
GAS_PATHS = ((0, 0.15), (0, 1.0), (60, 2.0), (75.5225, 4.0))


def run(nanometres: float, zenith: float, aerosol: int, depth: float, water: float) -> str:
    cards = (0, f"{zenith} 0 0 0 4 4", 8, f"{water} 0.3", aerosol if depth else 0, 0, depth, 0, -1000)
    typed = "".join(f"{card}\n" for card in (*cards, -1, nanometres / 1000, 0, 0, 0, 0.25, -1))
    return subprocess.run(["sixs"], input=typed, capture_output=True, text=True, check=True).stdout


def row(printed: str, title: str) -> list[float]:
    found = re.search(rf"{title}[^:\n]*: +(\S+) +(\S+) +(\S+)", printed)
    assert found, printed
    return [float(number) for number in found.groups()]


def scattering() -> None:
    lines = ["aerosol,depth,zenith,nanometres,path,down,up,albedo,extinction"]
    for (name, code), depth, zenith, node in product(AEROSOLS.items(), DEPTHS, ZENITHS, NODES):
        printed = run(node, zenith, code, depth, 1)
        down, up, _ = row(printed, r"total  sca\.")
        path, albedo, extinction = (
            row(printed, title)[2] for title in ("reflectance I", "spherical albedo", "optical depth total")
        )
        lines.append(",".join(map(str, (name, depth, zenith, node, path, down, up, albedo, extinction))))
    (FOLDER / "scattering.csv").write_text("\n".join(lines) + "\n")


def gases() -> None:
    air_masses = [1 + 1 / np.cos(np.radians(zenith)) for zenith, _ in GAS_PATHS]
    header = ["nanometres", "sun"]
    header += [f"water {mass * water:.3g}" for mass, (_, water) in zip(air_masses, GAS_PATHS, strict=True)]
    header += [f"air {mass:.3g}" for mass in air_masses[1:]]
    rows = []
    for nanometres in np.arange(350, 2501, 2.5):
        runs = [run(nanometres, zenith, 0, 0, water) for zenith, water in GAS_PATHS]
        sun = re.search(r"sol\. spect.*\n\* +(\S+)", runs[0])
        assert sun, runs[0]
        others = ("ozone", "co2", "oxyg", "no2", "ch4", "co ")
        air = [np.prod([row(printed, rf"\* +{gas}")[2] for gas in others]) for printed in runs[1:]]
        rows.append([nanometres, float(sun[1]), *(row(printed, r"\* +water  ")[2] for printed in runs), *air])
    np.savetxt(FOLDER / "gases.csv", rows, "%.5g", ",", header=",".join(header), comments="")


if __name__ == "__main__":
    gases()
    scattering()
