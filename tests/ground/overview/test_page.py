import csv
import re
from pathlib import Path

import numpy as np
import pytest

from orbayes.flight import read_product
from orbayes.ground import write_overview
from orbayes.ground.labels import open_labels
from orbayes.ground.overview.captures import capture_of
from orbayes.ground.overview.mission import Mission
from orbayes.shared.link import events
from tests.captures import MAP_INFO
from tests.ground.maps.fields import field_model, landscape
from tests.ground.overview.downlinks import add_events, add_product

HOSTILE = ("</script><script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(2)>$\\frac{$ {{7*7}}')


def classified(number, name):
    return (
        events.CaptureAccepted(number, name, 1000),
        events.ClassShares(number, name, "", "", (1,), (1.0,), 0.0, None, "forest 100%"),
    )


def saved(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as("labels.csv")
    return list(csv.DictReader(Path("labels.csv").read_text().splitlines()))


def test_each_capture_says_what_was_sent_what_is_on_board_and_why(visit):
    add_product("00000001-sent", downlink=900)
    for _ in range(2):  # the satellite repeats events whose receipt was lost
        add_events(
            *classified(1, "sent"),
            events.RuleMatched(1, "sent", "flood", "raw", 5, "water 40% > 30%", 2),
            events.Alert(1, "sent", "flood", "water 40% > 30%"),
            events.FetchDelivered(1, "00000001-sent.rule-1.ccsds123"),
            *classified(2, "waiting"),
            events.Alert(
                2, "waiting", "bloom", "", "", "algae", (events.Sighting(3, 4, 12, 0.9, 9.5, 63.25),)
            ),
            *classified(3, "cloudy"),
            events.RuleMatched(3, "cloudy", "cloud", "nothing", 0, "cloud 99% > 80%", 0),
            events.CaptureEvicted(3, "cloudy", 1000, "quota"),
            events.CaptureAccepted(4, "odd", 1000),
            events.CaptureHeld(4, "odd", "It has 5 bands."),
        )
    write_overview("down", "site")
    page = visit("site")
    sent, waiting, cloudy, odd = (page.locator(f"#c{index}").inner_text() for index in range(4))
    assert re.search("Raw files: 1.*The raw capture. 1 of 2 raw files still to go.*Rule flood", sent, re.S)
    assert re.search("No product.*Its product waits to go down.*No rule matched", waiting, re.S)
    assert re.search("No product.*evicted for the quota.*cloud 99% > 80%", cloudy, re.S)
    assert "Held. It has 5 bands." in odd
    assert "Products to come\n2\n3 raw captures on board" in page.locator(".tiles").inner_text()
    assert page.locator(".scrolled td a").all_inner_texts() == ["00000002-waiting", "00000001-sent"]
    assert "algae, 12 px at 63.2500, 9.5000" in page.inner_text(".scrolled")
    assert page.locator(".earth a").get_attribute("href") == "#c1"  # though its product has yet to come
    page.select_option("#only", "owed")
    assert page.locator("article:visible h3").all_inner_texts() == ["00000004-odd", "00000002-waiting"]


def test_the_neediest_captures_come_first_and_any_other_can_be_found(visit):
    for day in range(1, 15):
        cube = landscape(seed=day)[0]
        cube[: {5: 20, 9: 10}.get(day, 0)] += 2000
        place = MAP_INFO.replace("500000", f"{500_000 + 2000 * day}")
        add_product(
            f"day{day:02}", cube, f"{place}acquisition time = 2025-03-{day:02}\ntarget = farm{day % 7}\n"
        )
    write_overview("down", "site")
    page = visit("site")
    names = page.locator("article:visible h3").all_inner_texts
    assert (names()[:2], len(names())) == (["day05", "day09"], 10)
    page.select_option("#order", "time")
    assert names()[:2] == ["day14", "day13"]
    page.locator(".earth a", has_text="day01").click()
    page.locator("#c0").wait_for()
    assert abs(page.locator("#c0").bounding_box()["y"]) < 1
    page.wait_for_function("[...document.querySelectorAll('#c0 img')].every(image => image.naturalWidth)")
    page.fill("#search", "FARM2")
    assert names() == ["day09", "day02"]


def test_answers_outlive_a_reload_and_a_new_page_and_are_saved_as_labels(visit):
    spectra = read_product(add_product("a")).spectra
    write_overview("down", "site", count=6)
    page = visit("site")
    page.keyboard.press("1")  # the pixel is out of sight
    assert "6 to go" in page.inner_text("#tally")
    page.get_by_role("link", name="Labels").click()
    asked = []
    for keys in (["2"], ["0"], ["n", *"ice 2", "Enter"], ["1", "ArrowLeft", "4"]):
        asked.append(re.search(r"row (\d+) and column (\d+)", page.inner_text("#asking")).groups())
        mark, picture = (page.locator(part).bounding_box() for part in ("#quicklook b", "#quicklook img"))
        across = (mark["x"] + mark["width"] / 2 - picture["x"]) / picture["width"]
        down = (mark["y"] + mark["height"] / 2 - picture["y"]) / picture["height"]
        assert (str(int(40 * down)), str(int(50 * across))) == asked[-1]
        for key in keys:
            page.keyboard.press(key)
    assert {tuple(map(int, pixel)) for pixel in asked} <= set(zip(spectra.rows, spectra.columns, strict=True))
    page.reload()
    assert "Pixel 5 of 6" in page.inner_text("#asking")
    add_product("bb", landscape()[0] + 3000)
    write_overview("down", "site", count=1)
    page.reload()
    page.locator("#labeller").scroll_into_view_if_needed()
    given = {(row["row"], row["column"]): (row["product"], row["class"]) for row in saved(page)}
    assert given == {asked[0]: ("a", "maize"), asked[2]: ("a", "ice 2"), asked[3]: ("a", "ice 2")}


def test_names_from_headers_plans_and_files_stay_text(visit):
    """The page's security policy is ignored, so that only escaping keeps them from running."""
    model, name = field_model(names=HOSTILE), "=<img src=x onerror=alert(3)>, \"'#?"
    add_product(
        name, header=f"{MAP_INFO}target = {HOSTILE[0]}\nacquisition time = {HOSTILE[0]}\n", model=model
    )
    add_events(
        *classified(1, HOSTILE[2]),
        events.RuleMatched(1, HOSTILE[2], HOSTILE[0], "raw", 1, HOSTILE[2], 1),
        events.Alert(1, HOSTILE[2], HOSTILE[0], HOSTILE[2]),
        events.PlanWarning(HOSTILE[0]),
    )
    write_overview("down", "site")
    page = visit("site", bypass_csp=True)
    assert (page.locator("script").count(), page.locator("[onerror]").count()) == (2, 0)
    assert all(text in page.inner_text("#cards") for text in (*HOSTILE, name))
    page.locator("#labeller").scroll_into_view_if_needed()
    for key in "123":
        page.keyboard.press(key)
    assert not any(cell.startswith("=") for row in saved(page) for cell in row.values())
    (labels,) = open_labels([Path("labels.csv")], known=model.description.classes)
    assert labels.classes == model.description.classes
    assert (sorted(labels.lookup), set(labels.shapes.products)) == ([0, 1, 2], {name})


def test_an_upload_is_marked_between_its_captures_whatever_the_satellite_s_clock_reads():
    models = {1: field_model(), 3: field_model(lean=0.5)}
    paths = [
        add_product(f"0000000{day}-a", header=f"acquisition time = 2025-03-0{day}\n", model=model)
        for day, model in models.items()
    ]
    captures = [capture_of(path.stem, path, Path("site"), False)[0] for path in paths]
    log = [
        events.Logged(1, 100, events.CaptureAccepted(1, "a", 1)),
        events.Logged(2, 150, events.UploadAccepted(models[3].id, 1, "B")),
        events.Logged(3, 200, events.CaptureAccepted(3, "a", 1)),
    ]
    assert Mission.of(captures, log).uploads == pytest.approx(
        [np.mean([each.taken for each in captures])], abs=1
    )
    assert Mission.of(captures, []).uploads == [captures[1].taken]
