"""Small random models, and the real service and station joined by the harness's radio in one process."""

import math
from itertools import pairwise

import numpy as np

from orbayes.flight import Model
from orbayes.flight.service.settings import Settings
from orbayes.flight.service.simulation import Simulation
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.model.network import FlightNetwork, NoveltyHead
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.ground.station.flashing import flash_model
from orbayes.ground.station.station import Station
from orbayes.hil.radio.channel import Channel
from orbayes.hil.radio.passes import Pass
from orbayes.shared import Band, Description, LandClass
from orbayes.shared.formats.keys import generate_keys, load_signing_key
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import decode
from orbayes.shared.link.frames import Apid, FrameReader
from orbayes.shared.link.messages import Link

UHF = Link(uplink=1200.0, downlink=1200.0, latency=0.01)


def tiny_cube(seed=0, size=16, bands=8, novel_rows=0):
    cube = np.random.default_rng(seed).normal(1000, 100, (size, size, bands))
    cube[:novel_rows] += 600
    return cube.astype(np.uint16)


def tiny_network(seed=0, bands=8, hidden=(24,), classes=4, density=1.0, first_wavelength=400.0, novelty=True):
    random = np.random.default_rng(seed)
    description = Description(
        tuple(Band(first_wavelength + 20 * band) for band in range(bands)),
        tuple(LandClass(index + 1, f"class {index + 1}", "#336699") for index in range(classes)),
    )
    projection = Layer(np.eye(4, bands) / 100, np.full(4, -10.0))  # gives four standard normal features
    layers = []
    for inputs, outputs in pairwise((4, *hidden, classes)):
        kept = random.random((outputs, inputs)) < (density if inputs > 4 else 1)
        weight = random.normal(0, 2 / math.sqrt(inputs), (outputs, inputs)) * kept
        layers.append(Layer(weight, random.normal(0, 0.1, outputs)))
    chi_squared = {0.001: 18.47, 0.01: 13.28, 0.1: 7.78, 0.5: 3.36}  # four degrees of freedom
    thresholds = tuple((rate, math.log1p(distance)) for rate, distance in chi_squared.items())
    head = NoveltyHead(Layer(np.eye(4), np.zeros(4)), np.zeros((1, 4)), thresholds=thresholds)
    return FlightNetwork(description, projection, tuple(layers), novelty=head if novelty else None)


def tiny_model(seed=0, **shape):
    network = tiny_network(seed, **shape)
    cube = tiny_cube(bands=len(network.description.bands), novel_rows=2).astype(np.float32)
    return Model(pack_model(network, measure_ranges(network, [cube])))


class TinySatellite:
    """`log` holds events as they happen on board, `heard` and `products` what the ground has kept."""

    def __init__(
        self, folder, model, link=UHF, loss=0.0, bit_error_rate=0.0, seed=0, slot_size=2**17, **settings
    ):
        self.folder, self.link = folder, link
        self.key_file, self.trust_file = generate_keys(folder / "mission")
        self.key = load_signing_key(self.key_file)
        flash_model(model, folder / "sat.img", self.key, slot_size=slot_size)
        self.settings = Settings(folder / "sat.img", (self.trust_file,), folder / "store", **settings)
        self.products, self.log, self.passes, self.uplinked = {}, [], [], []
        self.station = self.new_station()
        noise = {
            "latency": link.latency,
            "loss": loss,
            "bit_error_rate": bit_error_rate,
            "passes": self.passes,
        }
        self.up = Channel(link.uplink, seed=(seed, 0), **noise)
        self.down = Channel(link.downlink, seed=(seed, 1), **noise)
        self.offered = {self.up: [], self.down: []}  # (time, bytes), before the radio paces anything
        self.now = 0.0
        self.simulation = Simulation(self.settings)
        self.tick()

    def new_station(self, key=None, resume=None):
        self.heard, self.reader = [], FrameReader()
        return Station(key or self.key, self.link, self.products.__setitem__, self.heard.append, resume)

    def events(self, kind):
        return [logged.event for logged in self.log if isinstance(logged.event, kind)]

    def tick(self, data=b""):
        """Hand bytes straight to the satellite and let it work until idle. Returns its radio packets."""
        radio = []
        while True:
            answer = self.simulation.feed(data + test_channel.frame(test_channel.Tick(self.now)))
            *packets, last = FrameReader().feed(answer)
            self.idle, data = decode(last.data), b""
            self.log += [decode(packet.data) for packet in packets if packet.apid == Apid.TEST]
            radio += [packet for packet in packets if packet.apid != Apid.TEST]
            if self.idle.until > self.now:
                break
        for packet in radio:
            self._radiate(self.down, packet.frame)
        return radio

    def inject(self, message):
        self.tick(test_channel.frame(message))

    def capture(self, name, cube):
        np.save(self.folder / f"{name}.npy", cube)
        self.tick(b"".join(test_channel.capture_frames([self.folder / f"{name}.npy"])))

    def contact(self, seconds=600.0, gap=5400.0, until=None):
        """One pass, after a `gap`. Returns its seconds until `until` held, or all of them."""
        self.run(self.now + gap)
        start = self.now
        self.passes.append(Pass(start, start + seconds))
        self.station.begin_pass(start, start + seconds)
        self.run(start + seconds, until or (lambda: not self.station.busy))
        return self.now - start

    def run(self, end, until=lambda: False):
        while True:
            for packet in self.reader.feed(b"".join(self.down.arrivals(self.now))):
                self.station.receive(packet, self.now)
            for frame in self.station.transmit(self.now):
                self.uplinked.append(frame)
                self._radiate(self.up, frame)
            if (arrived := self.up.arrivals(self.now)) or self.idle.until <= self.now:
                self.tick(b"".join(arrived))
            if until() or self.now >= end:
                return
            self.now = min(
                end, self.idle.until, self.station.wake_at, self.up.next_arrival, self.down.next_arrival
            )

    def _radiate(self, channel, frame):
        self.offered[channel].append((self.now, len(frame)))
        channel.send(frame, self.now)
