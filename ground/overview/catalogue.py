"""The maps as a static STAC catalogue, whose links are all relative."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import pystac

from orbayes.ground.overview.captures import CAPTURES, ITEM, Capture
from orbayes.ground.overview.footprints import bounds
from orbayes.shared.files import write_whole

CATALOGUE = "catalog.json"
_CLASSIFICATION = "https://stac-extensions.github.io/classification/v2.0.0/schema.json"
_ROLES = {"map.tif": "data", "confidence.tif": "data", "quicklook.png": "thumbnail", "map.png": "overview"}


def write_item(capture: Capture, out: Path) -> None:
    rings, time = capture.footprint, capture.arrived if capture.taken is None else capture.taken
    facts = {"model": capture.model, "target": capture.target, "time_is_arrival": capture.taken is None}
    measures = {"unknown": capture.unknown, "novel": capture.novel, "confidence": capture.confidence}
    item = pystac.Item(
        capture.key,
        {"type": "MultiPolygon", "coordinates": [[ring] for ring in rings]} if rings else None,
        bounds(rings) if rings else None,
        datetime.fromtimestamp(time, UTC),
        {"title": capture.name} | {f"orbayes:{k}": v for k, v in (facts | measures).items() if v is not None},
    )
    for file in sorted(_ROLES.keys() & capture.files):
        kind = pystac.MediaType.PNG if file.endswith(".png") else pystac.MediaType.GEOTIFF
        item.add_asset(file.removesuffix(".tif"), pystac.Asset(f"./{file}", None, None, kind, [_ROLES[file]]))
    if "map" in item.assets:
        item.stac_extensions.append(_CLASSIFICATION)
        item.assets["map"].extra_fields["classification:classes"] = [
            {"value": each.id, "name": f"class_{each.id}", "title": each.name, "percentage": 100 * share}
            | {"color_hint": each.colour[1:].upper()}
            for each, share in zip(capture.classes, capture.shares, strict=True)
        ]
    item.add_links(
        [pystac.Link(up, f"../../{CATALOGUE}", pystac.MediaType.JSON) for up in ("root", "parent")]
    )
    _write(item, out / CAPTURES / capture.key / ITEM)


def write_catalogue(captures: Iterable[Capture], out: Path) -> None:
    catalogue = pystac.Catalog("orbayes", "Land-cover maps that were made on board.", "Maps from orbit")
    catalogue.links = [pystac.Link("root", f"./{CATALOGUE}", pystac.MediaType.JSON)]
    for each in captures:
        path = f"./{CAPTURES}/{each.key}/{ITEM}"
        catalogue.add_link(pystac.Link("item", path, pystac.MediaType.GEOJSON, each.name))
    _write(catalogue, out / CATALOGUE)


def _write(record: pystac.STACObject, path: Path) -> None:
    content = record.to_dict(include_self_link=False, transform_hrefs=False)
    write_whole(path, json.dumps(content).encode(), overwrite=True)
