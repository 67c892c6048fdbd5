"""Products and events together: one entry for each capture, on one axis of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbayes.ground.overview.captures import LATEST_TIME, Capture
from orbayes.ground.overview.fates import Fate, by_capture, capture_in, fate_of
from orbayes.shared.link import events


@dataclass(frozen=True)
class Entry:
    """A capture of which a `product` came down, or a `fate` is known, or both."""

    name: str
    time: float
    product: Capture | None
    fate: Fate | None
    raw_files: int  # that are down
    is_delivered: bool  # whether the satellite has the ground's receipt for its product
    alerts: tuple[events.Alert, ...]

    @property
    def is_owed(self) -> bool:
        """Whether its product has yet to be made or sent."""
        return not (self.product or self.is_delivered or not self.fate or self.fate.send == "nothing")


@dataclass(frozen=True)
class Mission:
    """`entries` are in order of time, and `log` has the events with their times on the same clock."""

    entries: list[Entry]
    log: list[tuple[float, events.Event]]

    @classmethod
    def of(cls, captures: Sequence[Capture], logged: Sequence[events.Logged]) -> "Mission":
        """A capture's time is its header's, or else that of its first event, or else its file's.

        The computer's clock may not be the camera's, so events move as the captures around them do.
        """
        times = np.nan_to_num([each.time for each in logged]).clip(0, LATEST_TIME)
        log = [e.event for e in logged]
        about, first = by_capture(log), dict(zip(map(capture_in, log[::-1]), times[::-1], strict=True))
        numbered = {name.partition("-")[2]: name for name in about}  # the harness drops a product's number
        products = {c.name if c.name in about else numbered.get(c.name, c.name): c for c in captures}
        if pairs := sorted(
            (first[name], c.taken) for name, c in products.items() if c.taken and name in about
        ):
            heard, taken = np.transpose(pairs)
            times = (times + np.interp(times, heard, taken - heard)).clip(0, LATEST_TIME)
            first = dict(zip(map(capture_in, log[::-1]), times[::-1], strict=True))
        entries = []
        for name in about.keys() | products.keys():
            product, told = products.get(name), about.get(name, [])
            time = (product and product.taken) or first.get(name, product.arrived if product else 0)
            down = len({event.file for event in told if isinstance(event, events.FetchDelivered)})
            is_delivered = any(isinstance(event, events.ProductDeleted) for event in told)
            alerts = tuple(event for event in told if isinstance(event, events.Alert))
            fate = fate_of(told, down) if told else None
            entries.append(Entry(name, float(time), product, fate, down, is_delivered, alerts))
        entries.sort(key=lambda entry: (entry.time, entry.name))
        return cls(entries, list(zip(times.tolist(), log, strict=True)))

    @property
    def by_model(self) -> dict[str, list[tuple[float, Capture]]]:
        """The times and products of each model, in the order in which they first flew."""
        flown: dict[str, list[tuple[float, Capture]]] = {}
        for entry in self.entries:
            if entry.product:
                flown.setdefault(entry.product.model, []).append((entry.time, entry.product))
        return flown

    @property
    def warnings(self) -> list[tuple[float, events.Event]]:
        return [(time, event) for time, event in self.log if event.warning and event.kind != "alert"]

    @property
    def uploads(self) -> list[float]:
        """When each model was accepted or, if the events do not say, made its first product."""
        told = [(time, event.model) for time, event in self.log if isinstance(event, events.UploadAccepted)]
        untold = [(own[0][0], model) for model, own in list(self.by_model.items())[1:]]
        return [time for time, _ in told] + [t for t, model in untold if model not in {m for _, m in told}]
