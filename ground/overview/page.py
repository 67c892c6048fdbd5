"""The overview's page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.ground.overview.health import MEASURES, date, health_pictures, mean, model_table
from orbayes.ground.overview.mission import Entry, Mission
from orbayes.ground.report.page import Headline, Note, Section, Table, templates, write_page
from orbayes.ground.report.tables import percent
from orbayes.shared.units import format_size

_MOST_ROWS = 50  # of a table of events, whose newest are shown
_RECENT = 10  # products in a headline, since a long mean would hide a drift
_LEAST_SPAN = 0.02  # degrees of latitude on the chart of footprints
_COAST_FROM = 4  # likewise; nearer than this, the coastlines are too rough to show


def write_overview_page(
    path: Path, mission: Mission, questions: Mapping[str, Any] | None, damaged: Mapping[str, str]
) -> None:
    own = templates("orbayes.ground.overview", date=date, percent=percent, size=format_size, zip=zip)
    parts: Any = own.get_template("overview.html").module
    entries, models = mission.entries, list(mission.by_model)
    flying = next((entry.product.model for entry in entries[::-1] if entry.product), None)

    def need(entry: Entry) -> tuple[bool, float]:
        product = entry.product
        return (product.model == flying and bool(product.doubts), product.need) if product else (False, -1)

    asked = Counter(pixel["key"] for pixel in questions["pixels"]) if questions else {}
    cards = sorted(enumerate(entries), key=lambda card: need(card[1]))[::-1]
    warning = Note(f"Files that could not be read: {len(damaged):,}. They are listed under Trouble.", True)
    sections = [Section("", [_headlines(mission, flying), *[warning] * bool(damaged)])]
    if models:
        text = "Shares of pixels, and their mean confidence. They need no labels, and are not accuracy."
        sections.append(Section("Models", [*health_pictures(mission), model_table(mission)], text))
    if alerts := [(index, entry) for index, entry in enumerate(entries) if entry.alerts]:
        sections.append(Section("Alerts", [parts.alerts(alerts[::-1])]))
    placed = [(index, e) for index, e in enumerate(entries) if e.product and e.product.footprint]
    seen = [(index, patch) for index, e in alerts for alert in e.alerts for patch in alert.patches]
    seen = [(index, patch) for index, patch in seen if patch.latitude is not None]
    rings = [ring for _, e in placed if e.product for ring in e.product.footprint]
    if corners := [*chain(*rings), *((patch.longitude, patch.latitude) for _, patch in seen)]:
        sections.append(Section("Footprints", [parts.footprints(placed, seen, **_view(np.array(corners)))]))
    if questions:
        keys = [entry.product.key for entry in entries if entry.product]
        sections.append(Section("Labels", [parts.labeller({**questions, "keys": keys})]))
    sections.append(Section("Captures", [parts.captures(cards, asked)]))
    if trouble := _trouble(mission, damaged):
        sections.append(Section("Trouble", trouble))
    span = f", from {date(entries[0].time)} to {date(entries[-1].time)} UTC" if entries else ""
    style, script = (own.get_template(name).render() for name in ("overview.css", "overview.js"))
    lede = f"{len(entries):,} capture{'s' * (len(entries) != 1)}{span}."
    write_page(path, "Mission overview", lede, sections, overwrite=True, style=style, script=script)


def _headlines(mission: Mission, flying: str | None) -> list[Headline]:
    products, flown = [entry.product for entry in mission.entries if entry.product], mission.by_model
    tiles = [Headline(f"{len(products):,}", "Products down", format_size(sum(p.size for p in products)))]
    if mission.log:
        kept = sum(bool(entry.fate and not entry.fate.end) for entry in mission.entries)
        owed = sum(entry.is_owed for entry in mission.entries)
        tiles.append(Headline(f"{owed:,}", "Products to come", f"{kept:,} raw captures on board"))
    if flying:
        earlier = next((own[-_RECENT:] for model, own in list(flown.items())[::-1] if model != flying), None)
        recent = flown[flying][-_RECENT:]
        for measure in MEASURES:
            detail = f"{percent(mean(earlier, measure))} by the model before" if earlier else f"by {flying}"
            label = f"{measure.title()}, last {len(recent)}"
            tiles.append(Headline(percent(mean(recent, measure)), label, detail))
    return tiles


def _view(corners: np.ndarray) -> dict[str, Any]:
    """A box of degrees around the footprints, twice as wide as high on the ground."""
    (west, south), (east, north) = corners.min(axis=0), corners.max(axis=0)
    squeeze = max(np.cos(np.radians(max(south, -north, 0))), 0.1)
    height = min(180, max(1.3 * (north - south), 0.65 * (east - west) * squeeze, _LEAST_SPAN))
    width = min(360, 2 * height / squeeze)
    left = np.clip((west + east - width) / 2, -180, 180 - width)
    top = np.clip((south + north + height) / 2, height - 90, 90)
    return {"left": left, "top": top, "width": width, "height": height, "coast": height > _COAST_FROM}


def _trouble(mission: Mission, damaged: Mapping[str, str]) -> Sequence[Table]:
    warnings = [(date(t), str(event)) for t, event in mission.warnings]
    caption = "The satellite's warnings" + f": the newest of {len(warnings):,}" * (len(warnings) > _MOST_ROWS)
    tables = (
        Table(("File", "Fault"), list(damaged.items())),
        Table(("", ""), warnings[::-1][:_MOST_ROWS], caption),
    )
    return [table for table in tables if table.rows]
