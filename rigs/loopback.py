"""The real service as a process, and a lossy radio, on loopback."""

import os
import random
import re
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from orbayes.ground.station.flashing import flash_model
from orbayes.shared.formats.keys import generate_keys, load_signing_key

HOST = "127.0.0.1"


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def bound_socket():
    port = socket.socket(type=socket.SOCK_DGRAM)
    port.bind((HOST, 0))
    return port


def eventually(found, seconds=90):
    """What `found` gives once that is true. The limit is generous, for machines that are busy."""
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def peak_resident_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


class Board:
    """A flashed satellite in `folder`."""

    def __init__(self, folder, model):
        self.folder, self.log = folder, folder / "serve.log"
        self.key = load_signing_key(generate_keys(folder / "mission")[0])
        flash_model(model, folder / "sat.img", self.key, slot_size=2**17)
        (folder / "store/inbox").mkdir(parents=True)

    def capture(self, name, cube):
        np.save(draft := self.folder / f"{name}.npy", cube)
        os.utime(draft, (0, 0))
        draft.rename(self.folder / "store/inbox" / draft.name)

    def has_said(self, words):
        return words in self.log.read_text()

    @contextmanager
    def serving(self, options=""):
        """Its input is /dev/null. It is stopped as a supervisor would, and must then end well."""
        program = Path(sys.executable).with_name("orbayes-flight")
        line = f"serve --image sat.img --trust mission.pub --store store {options}"
        with self.log.open("w") as log:
            process = subprocess.Popen(
                [program, *line.split()], cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            eventually(lambda: self.has_said("Booted") or process.poll() is not None)
            assert process.poll() is None, self.log.read_text()
            yield process
        finally:
            process.terminate()
            process.wait(60)
        assert process.returncode == 0, self.log.read_text()


class LossyRelay(threading.Thread):
    """Passes datagrams unread between the satellite's port and whoever speaks to `ground_port`."""

    def __init__(self, satellite_port, loss):
        super().__init__()
        self._satellite, self._loss = (HOST, satellite_port), loss
        self._space, self._ground = bound_socket(), bound_socket()
        self.space_port, self.ground_port = self._space.getsockname()[1], self._ground.getsockname()[1]
        self.lost = {"up": 0, "down": 0}
        self._stopping = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self._stopping = True
        self.join()
        self._space.close()
        self._ground.close()

    def run(self):
        noise, station = {"up": random.Random(1), "down": random.Random(2)}, None
        while not self._stopping:
            for port in select.select([self._space, self._ground], [], [], 0.05)[0]:
                datagram, sender = port.recvfrom(2**16)
                way = "up" if port is self._ground else "down"
                station = sender if way == "up" else station
                if noise[way].random() < self._loss:
                    self.lost[way] += 1
                elif way == "up":
                    self._space.sendto(datagram, self._satellite)
                elif station:
                    self._ground.sendto(datagram, station)
