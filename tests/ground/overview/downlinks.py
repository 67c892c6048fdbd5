"""Folders as `contact` leaves them."""

import json
from pathlib import Path

from orbayes.flight import Capture, write_product
from orbayes.ground.station.contact import event_as_json
from orbayes.shared.link.events import Logged
from tests.captures import write_envi
from tests.ground.maps.fields import field_model, landscape


def add_product(name, cube=None, header="", model=None, navigation=None, **options):
    Path("down").mkdir(exist_ok=True)
    write_envi(Path("raw.bil"), landscape(seed=len(name))[0] if cube is None else cube, extra=header)
    Path("raw.nav").unlink(missing_ok=True)
    if navigation:
        Path("raw.nav").write_text(navigation)
    path = Path("down", f"{name}.orbp")
    write_product(model or field_model(), Capture.open("raw.hdr"), path, overwrite=True, **options)
    return path


def add_events(*events, start=1_750_000_000):
    Path("down").mkdir(exist_ok=True)
    with Path("down/events.jsonl").open("a") as file:
        for number, event in enumerate(events, 1):
            print(json.dumps(event_as_json(Logged(number, start + 60.0 * number, event))), file=file)
