"""The worker's jobs, which are all that opens pixel data. They change nothing but the scratch folder."""

import errno
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from orbayes.flight.core.capture import Capture, open_in_little_memory
from orbayes.flight.core.downlink import Maps, classified, damage_in
from orbayes.flight.core.model import Model
from orbayes.flight.core.patches import Patch
from orbayes.flight.core.product import Product, read_product
from orbayes.flight.core.raw import write_raw
from orbayes.flight.service import rules, targets
from orbayes.flight.service.settings import Settings
from orbayes.flight.slots.boot import run_verified
from orbayes.flight.store.captures import Entry, Owed
from orbayes.flight.store.inbox import NO_CAPTURE
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import write_whole
from orbayes.shared.formats.envi import captures_among
from orbayes.shared.formats.plan import UNKNOWN, Rule, plain
from orbayes.shared.link import events
from orbayes.shared.link.cfdp.outcomes import Content, open_content
from orbayes.shared.link.messages import receipt

_USUAL_FALSE_ALARM_RATE = 0.01  # at which a product's novel share is counted, unless the ground sets one
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_ALARMS = {
    "unfamiliar": "nothing like the training data",
    "other units": "values that seem to be in other units",
}
_MOST_SHARES = 24  # in an event, which must fit one frame
_MOST_SUMMARY_BYTES, _MOST_TEXT_BYTES = 240, 64


@dataclass(frozen=True)
class Classified:
    """What is to be kept and told of a capture.

    Attributes
    ----------
    product, content
        None if a rule wants no product. The content is bytes if the disk had no room for it.
    costs
        For the event ``product-ready``: the model, the novel share, the seconds and the arena.
    """

    product: Owed | None
    content: Content
    raw: tuple[Owed, ...]
    keep: bool | None
    unsure: bool
    facts: dict[str, Any]
    news: list[events.Event]
    costs: tuple[Any, ...]


@dataclass(frozen=True)
class Job:
    """A capture's `paths`, and all else that a worker needs. It writes in the folder `scratch`."""

    entry: Entry
    paths: list[Path]
    scratch: Path
    settings: Settings
    planned: tuple[Rule, ...]
    facts: Mapping[str, Any]

    def classify(self, model: Model, budget: int) -> Classified:
        """Make a product of at most `budget` bytes, with what the rules ask for."""
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            return run_verified(partial(self._classify, budget), model)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
        # Only a product can earn the receipt that frees a full disk, so it is made wherever there is room.
        places = filter(os.path.isdir, (os.environ.get("TMPDIR", "/tmp"), "/dev/shm"))
        roomiest = max(places, key=lambda place: shutil.disk_usage(place).free, default=None)
        with tempfile.TemporaryDirectory(prefix="orbayes-", dir=roomiest) as elsewhere:
            done = run_verified(partial(replace(self, scratch=Path(elsewhere))._classify, budget), model)
            with open_content(done.content) as file:
                return replace(done, content=file.read())

    def compress(self, fetch: Owed, nodata: float | None) -> tuple[Owed, Path]:
        assert fetch.part
        self.scratch.mkdir(parents=True, exist_ok=True)
        write_raw(self._open(), out := self.scratch / fetch.name, **fetch.part._asdict(), nodata=nodata)
        return _made(fetch, out), out

    def _open(self) -> Capture:
        if not (found := captures_among(path for path in self.paths if path.exists())):
            raise OrbayesError(f"{NO_CAPTURE} Delete it.")
        return open_in_little_memory(found[0], self.scratch)

    def _classify(self, budget: int, model: Model) -> Classified:
        settings, capture = self.settings, self._open()
        threshold = None
        with suppress(OrbayesError):  # the rate outlives its model, and the next may have no threshold for it
            threshold = model.novelty_threshold(rate) if (rate := settings.false_alarm_rate) else None
        limit = (_USUAL_FALSE_ALARM_RATE if threshold is None else settings.false_alarm_rate) + settings.drift
        with classified(
            model,
            capture,
            self.scratch,
            downlink=budget,
            memory=settings.memory,
            threads=settings.threads,
            unknown_above=threshold,
            correction=settings.correction,
            store_projection=False,  # the store's quota leaves no room for it
        ) as maps:
            done = self._judge(model, maps, limit)
        for warning in capture.warnings:
            reason = warning.replace(f"{capture.files[0].parent}/", "")
            done.news.append(events.NavigationRefused(self.entry.number, self.entry.name, reason))
        return done

    def _judge(self, model: Model, maps: Maps, limit: float) -> Classified:
        """`limit` is the novel share above which a capture has drifted."""
        entry, settings, out = self.entry, self.settings, self.scratch / "product.orbp"
        product = read_product(content := maps.product(settings.spectra))
        made, facts, change = maps.summary(product), dict[str, Any](), None
        if look := targets.look_at(product, entry.number, settings.cloud_classes):
            name = f"target {plain(product.target or '')}"
            change, looks = targets.compare(look, [targets.Look(**one) for one in self.facts.get(name, ())])
            facts[name] = list(map(vars, looks))
        warnings: list[str] = []
        in_order = (*self.planned, *(rules.default_rules(limit) if model.has_novelty else ()))
        rule, reason = rules.decide(in_order, product, change.share if change else None, warnings.append)
        patches, sent = rules.patches_sought(rule, product, maps), rules.product_to_send(rule, content, maps)
        write_whole(out, sent or b"", overwrite=True)
        raw, about = _raw_data(entry, rule, product, patches), (entry.number, entry.name, rule.name)
        news: list[events.Event] = [_shares(entry, product, change)]
        news += [events.PlanWarning(f"Capture {entry.number}: {warning}") for warning in warnings]
        if rule.alert:
            news.append(_alert(about, reason, product, patches))
        if rule is not rules.NO_RULE:
            news.append(events.RuleMatched(*about, str(rule.send), rule.priority, reason, len(raw)))
        if unsure := (novel := max(made.novel_share or 0.0, made.unknown_share)) > limit:
            news.append(events.CaptureDrifted(entry.number, entry.name, novel, limit))
        owed = None if sent is None else _made(entry.new_product(rule.priority), out)
        costs = product.model_id, made.novel_share, made.seconds, made.arena_bytes
        return Classified(owed, out, raw, rule.keep, unsure, facts, news, costs)


def is_intact(owed: Owed, content: Content) -> bool:
    """Whether a file is still as it was made. One that was found on the disk must pass its own check."""
    with suppress(OSError):  # what cannot be read is made again
        if owed.receipt:
            return receipt(owed.name, content).hex() == owed.receipt
        return not damage_in(owed.name, content)
    return False


def _made(owed: Owed, path: Path) -> Owed:
    return owed._replace(size=path.stat().st_size, receipt=receipt(owed.name, path).hex(), attempts=0)


def _raw_data(entry: Entry, rule: Rule, product: Product, patches: tuple[Patch, ...]) -> tuple[Owed, ...]:
    parts = rules.parts_to_send(rule, product, patches)
    priority = rule.priority if rule.raw_priority is None else rule.raw_priority
    tag = "rule-{:02}" if rule.strips > 1 or rule.around is not None else "rule"
    return tuple(entry.new_fetch(tag.format(n), part, priority, rule.name) for n, part in enumerate(parts, 1))


def _shares(entry: Entry, product: Product, change: targets.Change | None) -> events.ClassShares:
    counted = sorted(zip(product.counts, product.classes, strict=True), key=lambda pair: -pair[0])
    largest = [(known, rules.share_of(count, product)) for count, known in counted[:_MOST_SHARES] if count]
    unknown, words = rules.share_of(product.unknown_count, product), []
    if change and change.share:
        words.append(f"{rules.percent(change.share)} changed since capture {change.since}")
    words += [_ALARMS[verdict]] if (verdict := product.findings.verdict) in _ALARMS else []
    named = [("unknown", unknown), *((known.name, share) for known, share in largest)]
    named.sort(key=lambda pair: -pair[1])
    words += [f"{name} {rules.percent(share)}" for name, share in named if share]
    while len(words) > 1 and len(", ".join(words).encode()) > _MOST_SUMMARY_BYTES:
        words.pop()
    return events.ClassShares(
        entry.number,
        entry.name,
        product.target or "",
        product.time or "",
        tuple(known.id for known, _ in largest),
        tuple(round(share, 6) for _, share in largest),
        round(unknown, 6),
        change.share if change else None,
        ", ".join(words)[:_MOST_SUMMARY_BYTES] or "no data",
    )


def _alert(
    about: tuple[int, str, str], reason: str, product: Product, patches: tuple[Patch, ...]
) -> events.Alert:
    name = ""
    for best in patches[:1]:
        name = product.classes[best.label].name if best.label < len(product.classes) else UNKNOWN
        reason += f"; the best patch is at row {best.row}, column {best.column}"
        reason += "" if best.latitude is None else f" (latitude {best.latitude}, longitude {best.longitude})"
    time, name = (
        text.encode()[:_MOST_TEXT_BYTES].decode(errors="ignore") for text in (product.time or "", name)
    )
    seen = (
        events.Sighting(p.row, p.column, p.pixels, p.confidence, p.longitude, p.latitude) for p in patches
    )
    return events.Alert(*about, reason, time, name, tuple(seen))
