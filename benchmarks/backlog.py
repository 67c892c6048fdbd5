"""What a capture, an idle second and a pass cost with 50 captures waiting for the link, and with 5,000.

    python -m benchmarks.backlog

Each capture owes a product and raw data by a rule, and as many strays lie in the inbox. Times are
the CPU time of the service and its workers. The pass lasts 10 s, in which neither backlog is cleared.
"""

import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from unittest.mock import patch

from orbayes.flight.service.simulation import Simulation
from orbayes.shared.link.messages import Link, Order
from rigs.tiny_satellite import TinySatellite, tiny_cube, tiny_model

BACKLOGS = (50, 5000)
QUOTAS = {"with room": 2**30, "past the quota": None}


def cpu_seconds():
    return time.process_time() + sum(getrusage(RUSAGE_CHILDREN)[:2])


def cost(satellite, action, repeats):
    """Only what is spent on board."""
    spent, feed = [], satellite.simulation.feed

    def timed(data):
        before = cpu_seconds()
        answer = feed(data)
        spent.append(cpu_seconds() - before)
        return answer

    with patch.object(satellite.simulation, "feed", timed):
        for _ in range(repeats):
            action()
    return sum(spent) / repeats


def fill(satellite, backlog):
    """Repeat the first capture with its files and events, which is much quicker than to classify it again."""
    store = satellite.simulation._service.store
    catalogue, first, root = store.catalogue, store.catalogue.entries[1], store.folders.root
    told = [logged.event for logged in satellite.log if getattr(logged.event, "number", 0) == 1]
    for number in range(2, backlog + 1):
        entry = replace(first, number=number)
        owed = [
            one._replace(
                name=one.name.replace(first.label, entry.label),
                path=one.path.replace(first.label, entry.label),
            )
            for one in first.owed
        ]
        shutil.copytree(store.folders.home(first), store.folders.home(entry), copy_function=os.link)
        for old, new in zip(first.owed, owed, strict=True):
            os.link(root / old.path, root / new.path)
        catalogue.put(replace(entry, owed=tuple(owed)))
        for event in told:
            catalogue.log(event)
    catalogue.save()


def measure(folder, backlog, quota):
    satellite = TinySatellite(folder, tiny_model(), Link(1e4, 1e4, 0.01), quota=quota or backlog * 7000)
    satellite.station.command(Order.of(rule=[{"send": "raw"}]))
    satellite.contact(1)
    satellite.run(100)
    satellite.capture("scene", tiny_cube())
    fill(satellite, backlog)
    for number in range(backlog):
        (folder / f"store/inbox/folder{number}").mkdir()

    def capture():
        satellite.capture("scene", tiny_cube())

    def idle_second():
        for _ in range(2):
            satellite.now += 0.5
            satellite.tick()

    satellite.log.clear()
    satellite.simulation = Simulation(satellite.settings)
    boot = cost(satellite, satellite.tick, 1)
    return {
        "An idle second": cost(satellite, idle_second, 1200),
        "A capture": cost(satellite, capture, 20),
        "A pass": cost(satellite, lambda: satellite.contact(10, gap=0), 1),
        "A boot": boot,
    }


def main():
    worst = 0
    for title, quota in QUOTAS.items():
        with tempfile.TemporaryDirectory() as folder:
            few, many = (measure(Path(folder, str(backlog)), backlog, quota) for backlog in BACKLOGS)
        print(title)
        for name in few:
            ratio = many[name] / few[name]
            print(
                f"  {name:15} {1000 * few[name]:8.2f} ms {1000 * many[name]:8.2f} ms {ratio:6.2f}x",
                flush=True,
            )
            worst = max(worst, ratio * (name != "A boot"))
    sys.exit(worst > 2)


if __name__ == "__main__":
    main()
