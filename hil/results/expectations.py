"""A scenario's expectations against what happened. Each tells all that is wrong, not only the first thing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from orbayes.flight import Model, read_product
from orbayes.flight.core.raw import read_raw
from orbayes.ground.report.checks import Check
from orbayes.hil.mission.record import Delivery, MissionRecord
from orbayes.hil.results.truth import accuracy_of
from orbayes.hil.scenario.expectations import Expectation
from orbayes.hil.scenario.timeline import Scenario
from orbayes.hil.scenario.values import clock_time
from orbayes.shared.link import events
from orbayes.shared.units import format_size

_MOST_PROBLEMS = 12
_ENDED = "The mission ended before that."


@dataclass(frozen=True)
class Judge:
    expected: Expectation
    scenario: Scenario
    record: MissionRecord

    @property
    def deadline(self) -> float:
        return self.scenario.duration if self.expected.by is None else self.expected.by

    def check(self) -> Check:
        match self.expected:
            case Expectation(product=str(label)):
                return self._products(label)
            case Expectation(no_product=str(label)):
                return self._no_product(label)
            case Expectation(fetched=str(label)):
                return self._fetched(label)
            case Expectation(alert=str(rule)):
                return self._alert(rule)
            case Expectation(order=tuple(labels)):
                return self._order(labels)
            case Expectation(max_downlink=int(limit)):
                return self._downlink(limit)
        return self._model() if self.expected.model else self._event()

    @property
    def _when(self) -> str:
        within = self.expected.within
        return f"within {clock_time(within)[2:]} of capture" if within else f"by {clock_time(self.deadline)}"

    @property
    def _sizes(self) -> str:
        bounds = (("least", self.expected.min_bytes), ("most", self.expected.max_bytes))
        return "".join(f", in at {word} {size:,} bytes" for word, size in bounds if size)

    @property
    def _ended_early(self) -> bool:
        return self.record.end < self.deadline - 1e-6  # time is a sum of floats

    def _products(self, label: str) -> Check:
        names, least = self.scenario.captures_called(label), self.expected.min_accuracy
        subject = (
            f"All {len(names)} products of {label} are" if len(names) > 1 else f"The product of {label} is"
        )
        claim = (
            f"{subject} down {self._when}" + (f", at least {least:.1%} right" if least else "") + self._sizes
        )
        problems, waits, accuracies = [], [], []
        for name in names:
            if (delivery := self.record.deliveries.get(name)) is None:
                problems.append(f"{name} never came down. {self._last_news(name)}")
                continue
            taken = self.record.captures[name]
            waits.append(delivery.time - taken.time)
            problems += self._faults(delivery)
            if labels := self.expected.labels:
                accuracies.append(accuracy_of(read_product(delivery.file), taken.file, labels))
        longest = "at most " * (len(names) > 1) + clock_time(max(waits, default=0))[2:]
        found = [] if problems else [f"Down {longest} after capture."]
        found += [f"Accuracy {min(accuracies):.1%}."] if accuracies else []
        passed = not problems and min(accuracies, default=1) >= (least or 0)
        return Check(claim, passed, " ".join([*_first_of(problems), *found]))

    def _no_product(self, label: str) -> Check:
        """A capture that is merely held, or late, was not skipped."""
        skipped, problems = self.record.skipped(self.deadline), []
        for name in (names := self.scenario.captures_called(label)):
            if (delivery := self.record.deliveries.get(name)) and delivery.time <= self.deadline:
                problems.append(f"{name} came down at {clock_time(delivery.time)}.")
            elif name not in skipped:
                problems.append(f"No rule skipped {name}. {self._last_news(name)}")
        return _verdict(f"The product of {label} is skipped", problems, str(skipped.get(names[0])))

    def _fetched(self, label: str) -> Check:
        wanted = {key: getattr(self.expected, key) for key in ("rows", "columns", "bands")}
        part = "".join(f", {key} {list(wanted[key])}" for key in ("rows", "columns") if wanted[key])
        part += f", {len(wanted['bands'])} bands" if wanted["bands"] else ""
        problems, found = list[str](), ""
        for name in self.scenario.captures_called(label):
            files = self.record.fetched_of(name)
            faults = {got.file.name: [*_other_part(got, wanted), *self._faults(got)] for got in files}
            if faults:
                nearest = min(faults, key=lambda file: len(faults[file]))
                problems, found = problems + faults[nearest], f"It came as {nearest}."
            else:
                problems.append(f"No raw data of {name} came down. {self._last_news(name)}")
        return _verdict(
            f"Raw data of {label}{part}{',' * bool(part)} is down {self._when}{self._sizes}", problems, found
        )

    def _alert(self, rule: str) -> Check:
        heard: dict[str, float] = {}
        for seen in self.record.heard:
            if isinstance(seen.event, events.Alert) and seen.event.rule == rule:
                heard.setdefault(seen.event.name, seen.time)
        label, problems = self.expected.capture, []
        names = (
            self.scenario.captures_called(label) if label else [n for n in heard if n in self.record.captures]
        )
        for name in names:
            if name not in heard:
                problems.append(f"None came for {name}. {self._last_news(name)}")
                continue
            problems += self._lateness(name, heard[name])
            taken = self.record.captures[name].time
            first = next((contact.end for contact in self.record.passes if contact.start >= taken), math.inf)
            if self.expected.first_pass and heard[name] > first:
                problems.append(f"That of {name} missed the pass that ended at {clock_time(first)}.")
        when = "in the first pass after its capture" if self.expected.first_pass else self._when
        found = ", ".join(f"{name} at {clock_time(heard.get(name, 0))}" for name in names[:_MOST_PROBLEMS])
        claim = f"The alert {rule}{f' of {label}' if label else ''} is down {when}"
        return _verdict(claim, problems if names else ["There was none."], f"Heard of {found}.")

    def _order(self, labels: tuple[str, ...]) -> Check:
        groups = [self.scenario.captures_called(label) for label in labels]
        arrivals = [name for name, got in self.record.deliveries.items() if got.time <= self.deadline]
        late = [name for group in groups for name in group if name not in arrivals]
        problems = [f"{name} was not down by {clock_time(self.deadline)}." for name in late]
        for earlier, later in pairwise([name for name in arrivals if name in group] for group in groups):
            if earlier and later and arrivals.index(later[0]) < arrivals.index(earlier[-1]):
                problems.append(f"{later[0]} came before {earlier[-1]}.")
        return _verdict(f"Products come down in the order {', '.join(labels)}", problems, "They did.")

    def _downlink(self, limit: int) -> Check:
        claim = f"At most {format_size(limit)} go down by {clock_time(self.deadline)}"
        radiated = sum(sent.size for sent in self.record.downlink if sent.end <= self.deadline)
        found = f"{radiated:,} bytes were radiated."
        return _verdict(claim, [found] * (radiated > limit) or [_ENDED] * self._ended_early, found)

    def _model(self) -> Check:
        assert self.expected.model
        wanted, flying = Model.load(self.expected.model).id, self.record.model_at(self.deadline)
        claim = f"{self.expected.model.name} is flying at {clock_time(self.deadline)}"
        if self._ended_early:
            return Check(claim, False, _ENDED)
        if flying == wanted:
            return Check(claim, True, f"It is model {wanted}.")
        kinds = (events.UploadRefused, events.TrialFailed, events.FellBack, events.NoModel)
        setbacks = [s for s in self.record.events if s.time <= self.deadline and isinstance(s.event, kinds)]
        why = f" At {clock_time(setbacks[-1].time)}: {setbacks[-1].event}" if setbacks else ""
        return Check(claim, False, f"It is model {wanted}; flying was {flying or 'none'}.{why}")

    def _event(self) -> Check:
        kind = self.expected.event or self.expected.no_event
        first = next((observed for observed in self.record.events if observed.event.kind == kind), None)
        happened = first is not None and first.time <= self.deadline
        detail = f"At {clock_time(first.time)}: {first.event}" if first else "There was none."
        if self.expected.event:
            return Check(f"An event {kind} comes by {clock_time(self.deadline)}", happened, detail)
        claim = f"No event {kind} comes by {clock_time(self.deadline)}"
        return _verdict(claim, [detail] * happened or [_ENDED] * self._ended_early, detail)

    def _lateness(self, name: str, time: float) -> Iterator[str]:
        taken = self.record.captures[name].time
        if time > self.deadline or time - taken > (self.expected.within or math.inf):
            yield f"{name} was taken at {clock_time(taken)} and came down at {clock_time(time)}."

    def _faults(self, got: Delivery) -> Iterator[str]:
        yield from self._lateness(got.name, got.time)
        if not (self.expected.min_bytes or 0) <= got.size <= (self.expected.max_bytes or math.inf):
            yield f"{got.name} took {got.size:,} bytes."

    def _last_news(self, name: str) -> str:
        about = [seen for seen in self.record.events if getattr(seen.event, "name", None) == name]
        return (
            f"At {clock_time(about[-1].time)}: {about[-1].event}" if about else "The satellite never saw it."
        )


def _other_part(got: Delivery, wanted: dict[str, tuple[int, ...] | None]) -> Iterator[str]:
    raw = read_raw(got.file)
    rows, columns = ((start, start + size) for start, size in zip(raw.origin, raw.shape[:2], strict=True))
    for key, has in (("rows", rows), ("columns", columns), ("bands", raw.bands)):
        if wanted[key] not in (None, has):
            yield f"{got.file.name} has {'other bands' if key == 'bands' else f'{key} {list(has)}'}."


def _first_of(problems: list[str]) -> list[str]:
    more = len(problems) - _MOST_PROBLEMS
    return problems[:_MOST_PROBLEMS] + [f"And {more:,} more."] * (more > 0)


def _verdict(claim: str, problems: list[str], found: str) -> Check:
    return Check(claim, not problems, " ".join(_first_of(problems)) or found)
