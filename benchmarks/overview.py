"""The overview of a long mission: a first run, a run after one more pass, and the page's time to open.

    python -m benchmarks.overview FOLDER [--products 1000] [--step 1]

The captures have the size and the clouds of HYPSO-2's 27 maps, at every `step`-th pixel, with modelled
spectra in 8 bands. Each lies somewhere else. All is timed in CPU seconds, start-up included.
"""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import click
import numpy as np
from playwright.sync_api import sync_playwright

from orbayes.flight import Capture, write_product
from orbayes.ground.station.contact import event_as_json
from orbayes.shared.link import events
from rigs.clouds import LAND, cloud_model, modelled_cube
from rigs.reference_data import REFERENCE_DATA

A_PASS = 5  # products
START, EVERY = datetime(2026, 1, 1, tzinfo=UTC).timestamp(), 4 * 3600


def add_products(folder, numbers, step):
    """Later captures have more of their land under something that the model does not know."""
    maps = np.load(REFERENCE_DATA / "hypso/hypso2_maps.npz")["labels"][:, ::step, ::step]
    data, model = folder / "raw.bip", cloud_model()
    (folder / "down").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        random, truth = np.random.default_rng(number), maps[number % len(maps)].T.copy()
        covered = truth[: int(len(truth) * max(0, number / numbers.stop - 0.7))]
        covered[covered == LAND] = 0
        modelled_cube(truth, number).astype("<u2").tofile(data)
        taken, name = START + EVERY * number, f"site{number % len(maps):02}"
        data.with_suffix(".hdr").write_text(
            f"ENVI\nsamples = {truth.shape[1]}\nlines = {truth.shape[0]}\nbands = 8\ndata type = 12\n"
            f"interleave = bip\nbyte order = 0\nacquisition time = {datetime.fromtimestamp(taken, UTC)}\n"
            f"map info = {{UTM, 1, 1, 500000, {random.integers(1e6, 8e6)}, {100 * step}, {100 * step}, "
            f"{random.integers(1, 61)}, North, WGS-84}}\ntarget = {name}\n"
        )
        out = folder / f"down/{number:08}-{name}.orbp"
        write_product(model, Capture.open(data.with_suffix(".hdr")), out, downlink=60_000, overwrite=True)
        told = [
            events.CaptureAccepted(number, name, data.stat().st_size),
            events.ClassShares(number, name, name, "", (), (), 0.0, None, ""),
            events.ProductReady(number, name, out.stat().st_size, model.id, None, 1.0, 0),
            events.ProductDeleted(number, name),
            *[events.Alert(number, name, "flood", "change 12.5% > 10%")] * (number % 40 == 0),
        ]
        with (folder / "down/events.jsonl").open("a") as log:
            for place, event in enumerate(told):
                print(json.dumps(event_as_json(events.Logged(5 * number + place, taken, event))), file=log)


def cpu_seconds_of_overview(folder):
    program, before = Path(sys.executable).with_name("orbayes"), os.times()
    subprocess.run([program, "overview", folder / "down", "--out", folder / "site"], check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def seconds_to_open(path):
    """Of the renderer's CPU, until the page has loaded, run its script and been drawn."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        page.goto(path.resolve().as_uri())
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ProcessTime")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--products", default=1000)
@click.option("--step", default=1)
def main(folder, products, step):
    for made in ("down", "site"):
        shutil.rmtree(folder / made, ignore_errors=True)
    add_products(folder, range(1, products + 1), step)
    first = cpu_seconds_of_overview(folder)
    add_products(folder, range(products + 1, products + 1 + A_PASS), step)
    second, page = cpu_seconds_of_overview(folder), folder / "site/index.html"
    print(f"First run {first:.1f} s; after {A_PASS} more products {second:.1f} s, or {second / first:.1%}.")
    print(f"The page, of {page.stat().st_size / 1e6:.1f} MB, opens in {seconds_to_open(page):.2f} s.")


if __name__ == "__main__":
    main()
