"""Plans on a mission's clock, which starts at 0."""

from datetime import UTC
from os import PathLike

from orbayes.ground.station.signing import read_plan
from orbayes.hil.scenario.setup import Setup
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats import plan_values
from orbayes.shared.formats.plan import Plan
from orbayes.shared.formats.plan_tables import parse_plan


def mission_plan(path: str | PathLike[str], setup: Setup) -> Plan:
    """A plan whose dates have become times since ``passes.start``."""
    tables, start = dict(read_plan(path).tables), setup.passes.start
    for table in (tables, *tables.get("pause", ())):
        for key in (key for key in ("from", "until") if key in table and plan_values.is_date(table[key])):
            if start is None:
                raise OrbayesError(
                    f"{path} has the date {table[key]}, but the scenario starts at no date. "
                    'Write a time since the start, such as "T+2h", or predict the passes from a start.'
                )
            seconds = plan_values.time(table[key]) - start.replace(tzinfo=start.tzinfo or UTC).timestamp()
            table[key] = f"T{seconds:+f}s"
    return parse_plan(tables, str(path))
