"""The events and status that wait for the transmitter."""

from collections import deque
from collections.abc import Callable, Iterable

from orbayes.flight.store.catalogue import Catalogue
from orbayes.shared.link.events import Alert, ClassShares, Event, Logged
from orbayes.shared.link.messages import MOST_WANTED_EVENTS, Status, Telemetry

MOST_UNSIGNED_EVENTS = 16
_MOST_AHEAD = 64  # the ground hails for the rest of the log


class TelemetryQueue:
    """While `announcing`, each new event goes down unasked, and a status after them."""

    def __init__(self, catalogue: Catalogue, clock: Callable[[], float]) -> None:
        self._catalogue, self._clock = catalogue, clock
        self._answers: deque[Logged] = deque(maxlen=2 * MOST_WANTED_EVENTS)
        self._ahead: deque[Logged] = deque()
        self._announced, self._unsigned = self._catalogue.newest_event, 0
        self.announcing = self.status_due = False

    def __bool__(self) -> bool:
        return bool(self._answers or (self._ahead and self.announcing)) or self.status_due or self._has_news

    def begin_announcing(self) -> None:
        """A short log goes ahead of any file. Of a long one, the alerts and class shares do."""
        if not self.announcing:
            self._announced, self.announcing = self._catalogue.newest_event, True
            numbers, newest = self._catalogue.event_numbers, self._catalogue.newest_events
            chosen = [*newest(Alert, _MOST_AHEAD), *newest(ClassShares, _MOST_AHEAD)]
            self._ahead = deque(self._logged(numbers if len(numbers) <= _MOST_AHEAD else chosen))

    def tell(self, lines: Iterable[Event]) -> None:
        """Send what is not worth a place in the log. It has the number 0."""
        self._ahead += [Logged(0, self._clock(), line) for line in lines]

    def repeat(self, numbers: Iterable[int]) -> None:
        self._answers.extend([logged for logged in self._logged(numbers) if logged not in self._answers])

    def _logged(self, numbers: Iterable[int]) -> Iterable[Logged]:
        return dict.fromkeys(filter(None, map(self._catalogue.event, numbers)))

    def report_unsigned(self, event: Event) -> None:
        """Answer with an event that anyone can cause. Only the first few are logged, to spare the log."""
        self._unsigned += 1
        logged = Logged(0, self._clock(), event)
        if self._unsigned <= MOST_UNSIGNED_EVENTS:
            self._catalogue.log(event)
            logged = self._catalogue.event(self._catalogue.newest_event) or logged
        if not (self.announcing and logged.number):
            self._answers.append(logged)

    def note_signed(self) -> None:
        """Something signed was taken, so refusals are logged again."""
        self._unsigned = 0

    def take(self, status: Callable[[], Status]) -> Telemetry | None:
        if self._answers:
            return self._answers.popleft()
        if self._ahead and self.announcing:
            return self._ahead.popleft()
        while self._has_news:
            self._announced, self.status_due = self._announced + 1, True
            if logged := self._catalogue.event(self._announced):
                return logged
        if self.status_due:
            self.status_due = False
            return status()
        return None

    @property
    def _has_news(self) -> bool:
        return self.announcing and self._announced < self._catalogue.newest_event
