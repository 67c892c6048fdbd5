"""A capture of HYPSO-1's size, fetched whole from the real service over UDP on loopback.

    python -m benchmarks.large_downlink

The capture is noise, so that it does not compress and all its bytes cross the link. The memory is the most
that the service and its worker held together, sampled every 10 ms from the boot through classifying,
compressing and sending. A page that both have counts once.
"""

import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from orbayes.flight import read_raw
from orbayes.ground.station.contact import run_contact
from orbayes.ground.station.signing import sign_plan
from orbayes.shared.formats.plan_tables import parse_plan
from orbayes.shared.link.datagrams import open_datagrams
from orbayes.shared.link.messages import Link
from rigs.loopback import HOST, Board, eventually, free_port
from rigs.tiny_satellite import tiny_model

SHAPE = (956, 684, 120)
MOST_MEMORY = 80 * 2**20


class Memory(threading.Thread):
    """`peak` is the service's resident memory, and all of its workers' that it does not share with them."""

    def __init__(self, pid):
        super().__init__(daemon=True)
        self.service, self.peak, self.peak_of_sum = psutil.Process(pid), 0, 0
        self.start()

    def run(self):
        while self.service.is_running():
            with suppress(psutil.Error):
                own, workers = (
                    self.service.memory_info(),
                    [one.memory_full_info() for one in self.service.children()],
                )
                # A worker's files may be shared with other programs, so they all count.
                added = sum(one.uss + one.shared for one in workers)
                self.peak = max(self.peak, own.rss + added)
                self.peak_of_sum = max(self.peak_of_sum, own.rss + sum(one.rss for one in workers))
            time.sleep(0.01)


def main():
    cube = np.random.default_rng(0).integers(0, 2**16, SHAPE, np.uint16)
    with tempfile.TemporaryDirectory() as folder:
        board, ground, satellite = Board(Path(folder), tiny_model(bands=SHAPE[2])), free_port(), free_port()
        plan = sign_plan(parse_plan({"fetch": [{"capture": 1}]}), board.key, 1)
        with (
            open_datagrams((HOST, ground), (HOST, satellite)) as carrier,
            board.serving(f"--udp {HOST}:{satellite} --peer {HOST}:{ground}") as process,
        ):
            memory = Memory(process.pid)
            eventually(lambda: memory.peak)
            print(f"After the boot     {memory.peak / 2**20:5.1f} MiB")
            board.capture("noise", cube)
            eventually(lambda: board.has_said("Product 1"), 600)
            print(f"After classifying  {memory.peak / 2**20:5.1f} MiB")
            link = Link(1e6, 5e6, 0.1)
            done = run_contact(carrier, board.key, link, board.folder / "down", seconds=900, upload=plan)
            peak = memory.peak
        [fetched] = (path for path in done.products if path.suffix == ".ccsds123")
        size = fetched.stat().st_size
        intact = all(map(np.array_equal, read_raw(fetched).rows(), cube))
        print(f"After sending      {peak / 2**20:5.1f} MiB")
        print(f"Shared pages twice {memory.peak_of_sum / 2**20:5.1f} MiB")
        print(f"{cube.nbytes:,} bytes came down as {size:,}, {'intact' if intact else 'WRONG'}")
    sys.exit(not (intact and peak < MOST_MEMORY))


if __name__ == "__main__":
    main()
