"""``orbayes dictionary``"""

from pathlib import Path

import click

from orbayes.ground.station.dictionary import make_xtce
from orbayes.shared.cli.link_options import apids_option
from orbayes.shared.cli.options import OUTPUT, finish, overwrite_option
from orbayes.shared.files import write_whole
from orbayes.shared.link.encoding import LINK_VERSION
from orbayes.shared.link.settings import LinkSettings


@click.command()
@click.option("--out", required=True, type=OUTPUT, metavar="FILE.xml", help="The dictionary to write.")
@apids_option
@click.option(
    "--yamcs-events", is_flag=True, help="Add scripts that write each event into Yamcs's event log."
)
@overwrite_option
def dictionary(out: Path, apids: tuple[int, ...], yamcs_events: bool, overwrite: bool) -> None:
    """Describe the link's packets in XTCE, for a control centre such as Yamcs.

    Write it again after each upgrade of the flight software.
    """
    write_whole(out, make_xtce(LinkSettings(apids), yamcs_events=yamcs_events), overwrite=overwrite)
    result = {"dictionary": out, "link_version": LINK_VERSION, "apids": apids}
    finish(result, f"Wrote {out}, for version {LINK_VERSION} of the link.")
