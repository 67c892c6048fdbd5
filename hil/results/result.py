"""The outcome of a scenario."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from orbayes.ground.report.checks import Check
from orbayes.ground.station.contact import event_as_json
from orbayes.hil.mission.record import Delivery, MissionRecord
from orbayes.hil.radio.channel import PacketFate, Transmission
from orbayes.hil.results.energy import energy_use
from orbayes.hil.results.fates import fates
from orbayes.hil.scenario.timeline import Scenario
from orbayes.hil.target.choice import enforced_limits

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    """`checks` each have a `claim`, whether it `passed`, and the `detail` that shows why."""

    scenario: Scenario
    checks: tuple[Check, ...]
    record: MissionRecord
    wall_seconds: float

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def as_json(self) -> dict[str, Any]:
        """What ``results.json`` holds. Times are simulated seconds and sizes are bytes."""
        scenario, record = self.scenario, self.record
        return {
            "kind": "scenario-result",
            "version": FORMAT_VERSION,
            "name": scenario.name,
            "passed": self.passed,
            "checks": [asdict(check) for check in self.checks],
            "target": scenario.target,
            "seed": scenario.seed,
            "enforced": enforced_limits(scenario.target),
            "assumed": scenario.assumed,
            "simulated_seconds": record.end,
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": record.cpu_seconds,
            "peak_data_bytes": record.peak_data,
            "peak_resident_bytes": record.peak_resident,
            "peak_stored_bytes": record.peak_stored,
            "uplink": _traffic(record.uplink),
            "downlink": _traffic(record.downlink),
            "passes": [asdict(contact) for contact in record.passes],
            "products": _files(record.deliveries.values()),
            "fetched": _files(record.fetched.values()),
            "captures": list(fates(record)),
            "energy_joules": energy_use(scenario.energy, record).parts if scenario.energy else None,
            "actions": [asdict(action) for action in record.actions],
            "events": [event_as_json(seen) for seen in record.events],
        }

    def __str__(self) -> str:
        lines = [f"{check.outcome}  {check.claim}. {check.detail}" for check in self.checks]
        return "\n".join([*lines, self.verdict])

    @property
    def verdict(self) -> str:
        failed, count = sum(not check.passed for check in self.checks), len(self.checks)
        outcome = f"failed {failed} of {count}" if failed else f"passed all {count}"
        return f"{self.scenario.name} {outcome} checks."


def _files(deliveries: Iterable[Delivery]) -> list[dict[str, Any]]:
    return [
        {"name": got.name, "time": got.time, "bytes": got.size, "file": f"products/{got.file.name}"}
        for got in deliveries
    ]


def _traffic(transmissions: Sequence[Transmission]) -> dict[str, Any]:
    counts = Counter(sent.fate for sent in transmissions)
    return {
        "bytes": sum(sent.size for sent in transmissions),
        "frames": {fate.value: counts[fate] for fate in PacketFate},
    }
