"""Clear raw pixels delivered in a day, by a plan and in order of arrival, against an oracle.

    python -m benchmarks.cloudy_day FOLDER [--seed N]

The clouds are those of HYPSO-2's 27 maps, at every eighth pixel. Spectra and the link are modelled. The
oracle knows the whole day ahead, and cuts windows so fine that it sends clear pixels only, each at the
least that a pixel of any whole capture costs without loss. No choice of captures or windows does better.
"""

import random
import shutil
from pathlib import Path

import click
import numpy as np

from orbayes.flight import Capture
from orbayes.flight.core.raw import read_raw, write_raw
from orbayes.hil import read_scenario, run_scenario
from rigs.clouds import CLOUD, LAND, SEA, cloud_model, modelled_cube
from rigs.reference_data import REFERENCE_DATA

EXAMPLES = Path(__file__).parents[1] / "examples/scenarios"
STEP, BANDS = 8, 40
FLOODED = "site05"
LEAST_SHARE = 0.9


def write_day(folder):
    """Returns each capture's true classes, by its name."""
    maps = np.load(REFERENCE_DATA / "hypso/hypso2_maps.npz")["labels"][:, ::STEP, ::STEP]
    truths = {f"site{number:02}": truth for number, truth in enumerate(maps, 1)}
    is_west = np.arange(maps.shape[2]) < maps.shape[2] // 2
    truths["flood"] = np.where((truths[FLOODED] == LAND) & is_west, SEA, truths[FLOODED])
    (folder / "captures").mkdir(parents=True, exist_ok=True)
    for seed, (name, truth) in enumerate(truths.items()):
        data = folder / f"captures/{name}.bil"
        data.write_bytes(modelled_cube(truth, seed, BANDS).astype("<u2").transpose(0, 2, 1).tobytes())
        data.with_suffix(".hdr").write_text(
            f"ENVI\nsamples = {truth.shape[1]}\nlines = {truth.shape[0]}\nbands = {BANDS}\ndata type = 12\n"
            f"interleave = bil\nbyte order = 0\ntarget = {FLOODED if name == 'flood' else name}\n"
        )
    (folder / "model.orb").write_bytes(cloud_model(BANDS).image)
    for name in ("cloudy-day.toml", "cloudy-day-plan.toml"):
        shutil.copy(EXAMPLES / name, folder)
    (folder / "arrival-plan.toml").write_text('settings.spectra = 0\n[[rule]]\nsend = "raw"\nstrips = 4\n')
    day = (folder / "cloudy-day.toml").read_text().split("[[expect]]")[0]
    (folder / "arrival.toml").write_text(day.replace("cloudy-day-plan", "arrival-plan"))
    return truths


def clear_pixels(record, truths):
    sent = {name: np.zeros(truth.shape, bool) for name, truth in truths.items()}
    for got in record.fetched.values():
        raw = read_raw(got.file)
        (top, left), (rows, columns, bands) = raw.origin, raw.shape
        sent[got.name][top : top + rows, left : left + columns] = bands == BANDS and not raw.error
    return sum(int((sent[name] & (truth != CLOUD)).sum()) for name, truth in truths.items())


def least_bytes_a_pixel(folder, truths):
    costs = []
    for name, truth in truths.items():
        capture = Capture.open(folder / f"captures/{name}.bil")
        costs.append(write_raw(capture, folder / "whole.ccsds123", overwrite=True).bytes / truth.size)
    return min(costs)


def shuffled(scenario, seed):
    """Without the expectations, which depend on the order."""
    times = random.Random(seed).sample([entry.at for entry in scenario.capture], len(scenario.capture))
    captures = (
        entry.model_copy(update={"at": at}) for entry, at in zip(scenario.capture, times, strict=True)
    )
    return scenario.model_copy(update={"capture": tuple(captures), "expect": ()})


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--seed", type=int, help="Shuffle the captures, which else come in the data set's order.")
def main(folder, seed):
    truths = write_day(folder)
    cost, shares = least_bytes_a_pixel(folder, truths), {}
    raw_bytes = sum(path.stat().st_size for path in folder.glob("captures/*.bil"))
    for name in ("cloudy-day", "arrival"):
        scenario = read_scenario(folder / f"{name}.toml")
        result = run_scenario(
            scenario if seed is None else shuffled(scenario, seed), folder / name, overwrite=True
        )
        record = result.record
        room = result.scenario.link.downlink * sum(contact.end - contact.start for contact in record.passes)
        delivered = sum(got.size for got in (*record.fetched.values(), *record.deliveries.values()))
        radiated, clear = sum(sent.size for sent in record.downlink), clear_pixels(record, truths)
        shares[name] = result.passed and clear * cost / delivered
        click.echo(
            f"{result}\nThe passes hold {room / raw_bytes:.1%} of {raw_bytes:,} raw bytes.\n"
            f"{name}: {clear:,} clear "
            f"pixels, which is {clear * cost / delivered:.1%} of the oracle's in the {delivered:,} bytes of "
            f"files that came down, and {clear * cost / radiated:.1%} of its in all {radiated:,} radiated.\n"
        )
    if shares["cloudy-day"] < LEAST_SHARE:
        raise click.ClickException(
            f"The plan's day failed, or fell short of {LEAST_SHARE:.0%} of the oracle."
        )


if __name__ == "__main__":
    main()
