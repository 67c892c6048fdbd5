"""A satellite that a test can fly: give it captures, uploads and faults, and let time pass."""

import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import methodcaller
from os import PathLike
from pathlib import Path
from typing import Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import Capture, Model, Product, read_product
from orbayes.flight.core.downlink import damage_in
from orbayes.flight.core.raw import RAW_SUFFIX, RawCube, read_raw
from orbayes.ground.maps.scenes import as_model
from orbayes.ground.station.contact import keep_event
from orbayes.ground.station.flashing import flash_model
from orbayes.ground.station.signing import read_upload, sign_model, sign_plan
from orbayes.ground.station.station import Station
from orbayes.hil.failure import MissionFailure
from orbayes.hil.mission.plans import mission_plan
from orbayes.hil.mission.record import Delivery, Intervention, MissionRecord, Taken
from orbayes.hil.mission.simulation import MissionLoop
from orbayes.hil.scenario.setup import Setup
from orbayes.hil.scenario.values import check_capture_name, check_event_kind, clock_time
from orbayes.hil.target.choice import IMAGE, KEYS, open_target
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole
from orbayes.shared.formats.keys import Keyring, generate_keys, load_signing_key
from orbayes.shared.formats.upload import Kind, open_upload, unpack_model
from orbayes.shared.link import test_channel
from orbayes.shared.link.events import Event, Logged
from orbayes.shared.link.messages import Order
from orbayes.shared.units import format_size, parse_duration

N = TypeVar("N", int, float)
ModelOrPath = Model | str | PathLike[str]

# pytest then shows a missed deadline or a refusal at the user's own line.
__tracebackhide__ = methodcaller("errisinstance", OrbayesError)


class Satellite:
    """Real flight software, a modelled radio and a real ground station, in simulated time.

    Orders take effect as time passes, in `wait` and its kin. Times are text with a unit, such as
    ``"90min"``, or seconds. Use it in a ``with`` block, which ends the flight software's process.

    Parameters
    ----------
    scenario
        What `read_scenario` gives. Its timeline is not played.
    folder
        Where the satellite's files and the downlinked products go.
    """

    def __init__(self, scenario: Setup, folder: str | PathLike[str]) -> None:
        self._setup = scenario
        self._folder = Path(folder).absolute()
        self._workspace = self._folder / "satellite"
        if self._workspace.exists():
            raise OrbayesError(f"{self._folder} already holds a satellite. Choose another folder.")
        passes = scenario.passes.within(scenario.duration)
        self._target = open_target(scenario, self._workspace)
        self._workspace.mkdir(parents=True)
        self._key = load_signing_key(scenario.key or generate_keys(self._workspace / KEYS)[0])
        self._counter = self._plan_counter = 0
        self._random = random.Random(scenario.seed)
        self._flashed = scenario.key is not None
        self._station = Station(self._key, scenario.link.as_told_to_satellite(), self._keep, self._hear)
        self._simulation = MissionLoop(scenario, passes, self._station, self._target)
        if scenario.model:
            self.flash(scenario.model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._target.close()

    @property
    def now(self) -> float:
        """Seconds since the mission began."""
        return self._simulation.now

    @property
    def events(self) -> list[Event]:
        """All that has happened on board, whether or not the ground has heard of it yet."""
        return [observed.event for observed in self.record.events]

    @property
    def model_id(self) -> str | None:
        """The model that is flying. None until time has passed, and the satellite has booted."""
        return self.record.model_at(float("inf"))

    @property
    def record(self) -> MissionRecord:
        """:meta private:"""
        return self._simulation.record

    def flash(self, model: ModelOrPath) -> None:
        """Write the factory model, before launch. For a board that you flashed, this only names it."""
        loaded = self._remember(model)
        if self._setup.key is None:
            if self._flashed:
                raise OrbayesError("The satellite already has its factory model. Use upload to change it.")
            # The smallest blocks, so that a random flip of a bit is not wasted on padding.
            flash_model(loaded, self._workspace / IMAGE, self._key, erase_block=4096)
        self._flashed = True

    def capture(self, source: str | PathLike[str] | NDArray[np.generic], name: str | None = None) -> str:
        """Hand over a capture as the camera would: a file or a (rows, columns, bands) array.

        Returns its name, by which its product is asked for.
        """
        name = check_capture_name(name or f"capture-{len(self.record.captures) + 1}")
        if name in self.record.captures:
            raise OrbayesError(f"A capture is already named {name}. Choose another name.")
        if isinstance(source, np.ndarray):
            np.save(file := self._workspace / f"camera-{name}.npy", source)
        else:
            file = Path(source).absolute()
        self._simulation.inject(test_channel.capture_frames(Capture.open(file).files, name))
        self.record.captures[name] = Taken(self.now, file)
        self._note("capture", f"The camera took {name}.")
        return name

    def upload(
        self,
        model: ModelOrPath,
        *,
        base: ModelOrPath | None = None,
        counter: int | None = None,
        rollback: bool = False,
    ) -> int:
        """Sign a model, or its difference from `base`, and queue it for the coming passes.

        `counter` defaults to one more than the last. Returns the size of the upload in bytes.
        """
        loaded = self._remember(model)
        counter = self._counter + 1 if counter is None else counter
        self._counter = max(self._counter, counter)
        content = sign_model(loaded, self._key, counter, as_model(base) if base else None, rollback)
        return self._queue(content, "upload", f"model {loaded.id} {'as a difference' if base else 'whole'}")

    def send_plan(self, plan: str | PathLike[str], *, counter: int | None = None) -> int:
        """Check and sign a plan's file, and queue it for the coming passes.

        `counter` defaults to one more than the last plan's. Returns the size of the upload in bytes.
        """
        checked = mission_plan(plan, self._setup)
        counter = self._plan_counter + 1 if counter is None else counter
        content = sign_plan(checked, self._key, counter)
        self.record.corrections.add(checked.settings.get("correction") is not False)
        self._plan_counter = max(self._plan_counter, counter)
        return self._queue(content, "plan", f"plan {counter}, with {checked.summary}")

    def send(self, upload: bytes | str | PathLike[str]) -> None:
        """Queue an upload as it is, such as a file that ``orbayes sign`` wrote."""
        content = upload if isinstance(upload, bytes) else read_upload(upload)
        with suppress(OrbayesError):  # a bad upload is the satellite's to refuse
            self._remember(self._model_in(content))
        self._queue(content, "upload", "a prepared upload")

    def set_false_alarm_rate(self, rate: float) -> None:
        """Queue the telecommand that marks novel pixels as unknown."""
        self._station.command(Order.of(settings={"false_alarm_rate": rate}))
        self._note("command", f"Queued a false-alarm rate of {rate:g}.")

    def cut_power(self, after_writes: int = 0, *, in_job: bool = False) -> None:
        """Cut the power now, in the next job, or halfway through the n-th next write to the image."""
        if _not_negative("after_writes", after_writes) or in_job:
            self._simulation.inject([test_channel.frame(test_channel.CutPower(after_writes, in_job))])
            during = "the next job" if in_job else f"write {after_writes} from now"
            self._note("power-cut", f"Power will be cut during {during}.")
        else:
            self._simulation.cut_power()
            self._note("power-cut", "Power was cut.")

    def kill_worker(self) -> None:
        """Kill the process of the next job, such as a classification, before it has answered."""
        self._simulation.inject([test_channel.frame(test_channel.KillWorker())])
        self._note("worker-kill", "The next worker will be killed.")

    def flip_bit(self, place: Literal["memory", "image", "store"] = "memory", bit: int | None = None) -> None:
        """Flip a bit, by default a random one, of the model in memory, the satellite image or the store."""
        if place not in ("memory", "image", "store"):
            raise OrbayesError(f"A bit cannot be flipped in {place!r}. Choose memory, image or store.")
        bit = self._random.getrandbits(31) if bit is None else _not_negative("The bit", bit)
        self._simulation.inject([test_channel.frame(test_channel.FlipBit(place, bit))])
        self._note("bit-flip", f"A bit flipped in {'memory' if place == 'memory' else f'the {place}'}.")

    def lose_pass(self) -> None:
        """Lose the rest of the pass in progress, or else all of the next one."""
        if lost := self._simulation.lose_pass():
            self._note("lost-pass", f"No contact from {clock_time(lost.start)} to {clock_time(lost.end)}.")

    def wait(self, time: str | float) -> None:
        """Let this much time pass."""
        self._advance(self._deadline(time), lambda: False)

    def wait_for_product(self, name: str, within: str | float) -> Product:
        """The product of a capture, once it is on the ground. Raises `MissionFailure` if it is late."""
        self._check_taken(name)
        down = self.record.deliveries
        self._wait_for(lambda: name in down, self._deadline(within), f"The product of {name}")
        return read_product(down[name].file)

    def wait_for_raw(self, name: str, within: str | float) -> RawCube:
        """The next raw data of a capture to reach the ground. Raises `MissionFailure` if it is late."""
        self._check_taken(name)
        down, seen = self.record.fetched_of, len(self.record.fetched_of(name))
        self._wait_for(lambda: down(name)[seen:], self._deadline(within), f"Raw data of {name}")
        return read_raw(down(name)[seen].file)

    def wait_for_event(self, kind: str, within: str | float) -> Event:
        """The next on-board event of a kind, such as ``"upload-accepted"``."""
        kind = check_event_kind(kind)
        log, seen, deadline = self.record.events, len(self.record.events), self._deadline(within)

        def found() -> list[Event]:
            return [new.event for new in log[seen:] if new.event.kind == kind and new.time <= deadline]

        self._wait_for(found, deadline, f"An event {kind}")
        return found()[0]

    def _check_taken(self, name: str) -> None:
        if name not in self.record.captures:
            raise OrbayesError(f"No capture is named {name!r}. Use the name that capture returned.")

    def _deadline(self, time: str | float) -> float:
        return self.now + (parse_duration(time) if isinstance(time, str) else _not_negative("The time", time))

    def _wait_for(self, done: Callable[[], object], deadline: float, what: str) -> None:
        self._advance(deadline, done)
        if not done():
            last = "".join(f"\n  {clock_time(seen.time)} {seen.event}" for seen in self.record.events[-5:])
            raise MissionFailure(f"{what} did not come by {clock_time(self.now)}. The last events:{last}")

    def _advance(self, until: float, done: Callable[[], object]) -> None:
        if not self._flashed:
            raise OrbayesError("The satellite has no model to boot. Call flash first, or set model.")
        self._simulation.advance(min(until, self._setup.duration), done)
        if until > self._setup.duration + 1e-6 and not done():
            raise OrbayesError(f"The mission ended at {clock_time(self.now)}. Give it a longer duration.")

    def _remember(self, model: ModelOrPath) -> Model:
        loaded = as_model(model)
        return self.record.models.setdefault(loaded.id, loaded)

    def _model_in(self, upload: bytes) -> Model:
        header, payload = open_upload(upload, Keyring((self._key.verify_key,)), Kind.MODEL)
        base = self.record.models.get(header.base.hex())
        return Model(unpack_model(header, payload, base.image if base else b""))

    def _queue(self, upload: bytes, kind: str, what: str) -> int:
        self._station.upload(upload)
        self._note(kind, f"Queued {what}: {format_size(len(upload))}.")
        return len(upload)

    def _note(self, kind: str, text: str) -> None:
        self.record.actions.append(Intervention(self.now, kind, text))

    def _hear(self, logged: Logged) -> None:
        self.record.heard.append(replace(logged, time=self.now))
        (self._folder / "products").mkdir(exist_ok=True)
        keep_event(self._folder / "products", logged)

    def _keep(self, file_name: str, content: bytes) -> None:
        is_raw, stem = file_name.endswith(RAW_SUFFIX), Path(file_name).stem
        number, _, own = stem.partition("-")
        name = own.rpartition(".")[0] if is_raw else own
        # A board may still hold files of an earlier run, which must not pass for this run's.
        if not self.record.was_accepted(int(number), name):
            name = own = f"earlier.{stem}"
        file = self._folder / "products" / f"{own}{Path(file_name).suffix}"
        write_whole(file, content, overwrite=True)
        if damage := damage_in(file_name, content):
            what = "raw data" if is_raw else "product"
            raise MissionFailure(f"The {what} of {name} came down unreadable. {damage}")
        kept, key = (self.record.fetched, file.name) if is_raw else (self.record.deliveries, name)
        kept.setdefault(key, Delivery(self.now, name, file, len(content)))


def _not_negative(name: str, value: N) -> N:
    if not value >= 0:
        raise OrbayesError(f"{name} is {value}. Give 0 or more.")
    return value
