"""The alerts that have come down, as points for a GIS."""

import json
from contextlib import suppress
from pathlib import Path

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
                for patch in alert["patches"]:
                    point = {"type": "Point", "coordinates": [patch.pop("longitude"), patch.pop("latitude")]}
                    feature = {"type": "Feature", "geometry": point, "properties": about | patch}
                    if None not in point["coordinates"]:
                        features[json.dumps(feature)] = feature
    collection = {"type": "FeatureCollection", "features": list(features.values())}
    write_whole(folder / "alerts.geojson", json.dumps(collection).encode(), overwrite=True)
