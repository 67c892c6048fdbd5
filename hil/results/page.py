"""The page that shows a scenario's result."""

from collections.abc import Sequence
from pathlib import Path

from orbayes.ground.report.page import Headline, Meter, Note, Section, Table, write_page
from orbayes.hil.radio.channel import PacketFate, Transmission
from orbayes.hil.results.energy import energy_use, format_energy
from orbayes.hil.results.fates import fates
from orbayes.hil.results.result import Result
from orbayes.hil.results.timeline_chart import timeline_picture
from orbayes.hil.scenario.values import clock_time
from orbayes.hil.target.choice import enforced_limits
from orbayes.shared.link import events
from orbayes.shared.units import format_size

_MOST_ROWS = 1000
_CPU_TOLERANCE = 0.02


def write_timeline_page(result: Result, path: Path) -> None:
    record = result.record
    failures = [
        Note(f"{check.claim}. {check.detail}", warning=True) for check in result.checks if not check.passed
    ]
    tiles = [
        Headline("Passed" if result.passed else "Failed", "scenario", f"{len(result.checks)} checks"),
        Headline(f"{len(record.deliveries)} of {len(record.captures)}", "products on the ground"),
        Headline(str(len(record.passes)), "passes", f"{len(record.lost_passes)} lost"),
        Headline(clock_time(record.end)[2:], "simulated", f"in {result.wall_seconds:.0f} s"),
    ]
    sections = [Section("Verdict", [tiles, *failures]), *mission_sections(result)]
    write_page(path, result.scenario.name, result.verdict, sections)


def mission_sections(result: Result, story: str = "", *more: Meter) -> list[Section]:
    checks = Table(("Check", "Result", "Detail"), [(c.claim, c.outcome, c.detail) for c in result.checks])
    return [
        Section("Mission", [checks, timeline_picture(result.scenario, result.record)], story),
        Section("Captures", [captures_table(result)]),
        Section("Budgets", [[*more, *budget_meters(result)], settings_table(result)]),
        Section("Log", [log_table(result)]),
    ]


def captures_table(result: Result) -> Table:
    rows = [tuple((fate | {"taken": clock_time(fate["taken"])}).values()) for fate in fates(result.record)]
    return _first_rows(("Capture", "Taken", "Shows", "Sends", "Why", "Outcome"), rows)


def budget_meters(result: Result) -> list[Meter]:
    """Each limit that this target was held to, against the most that it used."""
    scenario, record = result.scenario, result.record
    computer, enforced = scenario.computer, enforced_limits(scenario.target)
    ready = record.events_of(events.ProductReady)
    meters = []
    if (share := record.cpu_rate) is not None:
        share /= computer.cores
        text = f"{share:.1%} of {computer.cpu_share:.0%}"
        # The governor steers at the share itself, so a hair above it is not an overrun.
        shown = share if share > computer.cpu_share + _CPU_TOLERANCE else min(share, computer.cpu_share)
        meters.append(Meter("CPU share while working", shown, computer.cpu_share, text))
    sizes = (
        ("Memory (data segment)", record.peak_data, computer.memory),
        ("Memory (resident)", record.peak_resident, computer.memory),
        (
            "Arena of the C core",
            max((made.arena_bytes for made in ready), default=None),
            scenario.flight.arena,
        ),
        ("Storage", record.peak_stored, computer.storage if "storage" in enforced else None),
        ("Largest product", max((made.size for made in ready), default=None), scenario.flight.product_size),
    )
    meters += [size_meter(label, used, limit) for label, used, limit in sizes if used is not None and limit]
    contact = sum(window.end - window.start for window in record.passes)
    for label, sent, rate in (
        ("Uplink, all passes", record.uplink, scenario.link.uplink),
        ("Downlink, all passes", record.downlink, scenario.link.downlink),
    ):
        if contact:
            meters.append(size_meter(label, sum(frame.size for frame in sent), contact * rate))
    if energy := scenario.energy:
        joules = energy_use(energy, record).worst
        text = f"{format_energy(joules)} of {format_energy(energy.budget)}"
        meters.append(
            Meter("Energy, modelled" + ", worst period" * bool(energy.per), joules, energy.budget, text)
        )
    return meters


def size_meter(label: str, used: float, limit: float) -> Meter:
    return Meter(label, used, limit, f"{format_size(used)} of {format_size(limit)}")


def frames_lost(transmissions: Sequence[Transmission]) -> str:
    return (
        f"{sum(sent.fate != PacketFate.INTACT for sent in transmissions):,} of {len(transmissions):,} frames"
    )


def settings_table(result: Result) -> Table:
    scenario, record = result.scenario, result.record
    computer, link = scenario.computer, scenario.link
    lost = frames_lost([*record.uplink, *record.downlink])
    values = {
        "computer.cpu_share": f"{computer.cpu_share:.0%} of each core",
        "computer.cores": str(computer.cores),
        "computer.memory": format_size(computer.memory) if computer.memory else "no cap",
        "computer.storage": format_size(computer.storage),
        "link.uplink": f"{link.uplink / 125:g} kbit/s",
        "link.downlink": f"{link.downlink / 125:g} kbit/s",
        "link.latency": f"{1000 * link.latency:g} ms",
        "link.loss": f"{100 * link.loss:g}% ({lost} did not arrive intact)",
        "link.bit_error_rate": f"{link.bit_error_rate:g}",
        "passes": f"{len(record.passes)}, {sum(p.end - p.start for p in record.passes) / 60:.1f} min in all",
    }
    enforced = set(enforced_limits(scenario.target))
    rows = [
        (
            key,
            value,
            "yes" if enforced & set(key.split(".")) else "not on this target",
            "assumed" if key in scenario.assumed else "",
        )
        for key, value in values.items()
    ]
    preset = f", preset {scenario.preset}" if scenario.preset else ""
    caption = f"Target {scenario.target}{preset}, seed {scenario.seed}. The link is modelled."
    return Table(("Setting", "Value", "Enforced", "Note"), rows, caption)


def log_table(result: Result) -> Table:
    record = result.record
    files = (*record.deliveries.values(), *record.fetched.values())
    entries = [
        *((action.time, "harness", action.text) for action in record.actions),
        *((seen.time, "satellite", str(seen.event)) for seen in record.events),
        *((got.time, "ground", f"Received {got.file.name}.") for got in files),
    ]
    entries.sort(key=lambda entry: entry[0])
    return _first_rows(
        ("Time", "Who", "What"), [(clock_time(time), who, text) for time, who, text in entries]
    )


def _first_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    more = len(rows) - _MOST_ROWS
    return Table(header, rows[:_MOST_ROWS], f"{more:,} more are in results.json." * (more > 0))
