"""The alerts that have come down, as points for a GIS."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight import read_product
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole


def write_alerts(folder: Path) -> None:
    """Make ``alerts.geojson`` anew from ``events.jsonl``, with a point for each patch that has a place."""
    features = {}  # an event may have been heard twice
    with (folder / "events.jsonl").open("rb") as log:
        for line in (line for line in log if b'"patches"' in line):
            with suppress(ValueError):  # a line that a crash cut short
                alert = json.loads(line)
                about = {"capture": alert["number"], "name": alert["name"], "time": alert["captured"] or None}
                about |= {"rule": alert["rule"], "class": alert["land_class"]}
                name = f"{alert['number']:08d}-{alert['name']}.orbp"
                for patch in alert["patches"]:
                    place = [patch.pop("longitude"), patch.pop("latitude")]
                    if None in place:
                        place = _by_the_product(folder / name, patch["row"], patch["column"])
                    point = {"type": "Point", "coordinates": place}
                    feature = {"type": "Feature", "geometry": point, "properties": about | patch}
                    if place and np.isfinite(place).all():
                        features[json.dumps(feature)] = feature
    collection = {"type": "FeatureCollection", "features": list(features.values())}
    write_whole(folder / "alerts.geojson", json.dumps(collection).encode(), overwrite=True)


def _by_the_product(path: Path, row: int, column: int) -> list[float]:
    """Flight knows no map projections, so a capture that has only `map info` is placed here."""
    with suppress(OSError, OrbayesError, ModuleNotFoundError):  # it is not down, or this is a flight install
        if grid := _projected_grid(path, path.stat().st_mtime):
            return np.ravel(grid.places(np.r_[column + 0.5], np.r_[row + 0.5], "EPSG:4326")).round(6).tolist()
    return []


@cache
def _projected_grid(path: Path, modified: float) -> Any:
    if b"map info" not in (product := read_product(path)).georeferencing:
        return None
    from orbayes.ground.maps.decoding import product_grid

    return grid if (grid := product_grid(product)).is_placed and grid.crs else None
