"""Snow falls in the middle of a week, and an operator teaches it to the model from the overview."""

import re
from pathlib import Path

import numpy as np
import pystac

from orbayes.flight import Model
from orbayes.hil import Satellite, read_scenario
from tests.captures import MAP_INFO, write_envi
from tests.ground.maps.fields import answer, orbayes, read_tif
from tests.ground.training.fields import BRIEF, IDS, fields, some_of, trained

SNOW = 12  # the first id that the model leaves free
SCENARIO = """
model = "run/sparse.orb"
duration = "168h"
passes = { first = "6h", every = "12h", length = "10min" }
"""


def seen_on(day):
    """From the third day, snow lies on the northern fields of one class."""
    cube, truth = fields(side=64, seed=day)
    covered = (truth == 5) & (day >= 3) & (np.arange(64) < 32)[:, None]
    snow = np.linspace(2600, 1500, cube.shape[2]) + np.random.default_rng(day).normal(0, 150, cube.shape)
    return np.where(covered[..., None], snow, cube).astype(np.uint16), np.where(covered, SNOW, truth)


def fly(satellite, days):
    for day in days:
        header = f"{MAP_INFO}acquisition time = 2025-01-0{day}T10:00:00Z\n"
        satellite.capture(write_envi(Path(f"day{day}.bil"), seen_on(day)[0], extra=header), f"day{day}")
        satellite.wait("24h")


def label_by_keyboard(page):
    page.get_by_role("link", name="Labels").click()
    keys = {number: str(key) for key, number in enumerate(IDS, 1)}
    while "All answered" not in page.inner_text("#tally"):
        day, row, column = map(
            int, re.search(r"day(\d), at row (\d+) and column (\d+)", page.inner_text("#asking")).groups()
        )
        if (truth := seen_on(day)[1][row, column]) in keys:
            page.keyboard.press(keys[truth])
        else:
            page.keyboard.type("nsnow\n")
            keys[truth] = str(len(keys) + 1)
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as("labels.csv")


def test_labels_from_the_page_teach_the_flying_model_and_the_next_overview_shows_the_gain(visit):
    cube, truth = fields(side=64)
    run = trained(
        Path("run"), cube, some_of(truth), BRIEF.changed(student=False, teacher={"hidden": (96, 64)})
    )
    Path("week.toml").write_text(SCENARIO)
    with Satellite(read_scenario("week.toml"), "mission") as satellite:
        fly(satellite, range(1, 5))
        orbayes("overview mission/products --out site --run run")
        page = visit("site")
        assert set(page.locator("article h3").all_inner_texts()[:2]) == {"00000003-day3", "00000004-day4"}
        label_by_keyboard(page)

        taught = answer("update run mission/products --labels labels.csv --out updated")["update"]
        assert (taught["pixels"], [each["name"] for each in taught["new_classes"]]) == (32, ["snow"])
        for name, array in zip(("later", "truth"), seen_on(20), strict=True):
            np.save(f"{name}.npy", array)
        orbayes(
            "qualify updated/sparse.orb later.npy --labels truth.npy --against run/sparse.orb --out verdict"
        )
        key = "mission/satellite/test.key"
        orbayes(f"sign updated/sparse.orb --key {key} --counter 1 --base run/sparse.orb --out snow.upload")
        satellite.send("snow.upload")
        fly(satellite, range(5, 8))  # the fifth day's capture comes before the pass

    assert answer("overview mission/products --out site")["new"] == 3
    page.reload()
    rows = page.locator("table", has_text="Products").locator("tbody tr").all_inner_texts()
    after, before = ([cell.strip().rstrip("%") for cell in row.split("\t")] for row in rows)
    assert (before[:2], after[:2]) == (
        [Model.load(run.sparse).id, "5"],
        [Model.load("updated/sparse.orb").id, "2"],
    )
    assert float(before[2]) > 7 > 1 > float(after[2])  # unknown: an eighth, on three days of five
    items = {item.datetime.day: item for item in pystac.Catalog.from_file("site/catalog.json").get_items()}
    right = {
        day: (read_tif(item.assets["map"].get_absolute_href()) == seen_on(day)[1]).mean()
        for day, item in items.items()
    }
    assert max(right[3], right[5]) < 0.88 < 0.97 < min(right[1], right[6], right[7])
    assert "raw captures on board" in page.inner_text(".tiles")
