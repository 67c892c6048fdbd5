"""The options that describe the link, which are the same at both its ends."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from orbayes.shared.cli.options import TIME, Quantity
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.cfdp.checksums import CHECKSUMS
from orbayes.shared.link.datagrams import Address, parse_address
from orbayes.shared.link.messages import Link
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings
from orbayes.shared.link.streams import BITS_PER_SERIAL_BYTE
from orbayes.shared.units import parse_rate

USUAL_RATE = "8Mbit/s"
_ADDRESS, _RATE = Quantity("address", parse_address), Quantity("rate", parse_rate)

Command = Callable[..., None]


def _parse_apids(text: str) -> tuple[int, ...]:
    parts = re.split(r"[,;\s]+", text.strip().lower())
    if not all(re.fullmatch(r"[0-9]{1,9}|0x[0-9a-f]{1,9}", part) for part in parts):
        raise OrbayesError(f"{text!r} is not a list of APIDs. Give four numbers, such as 100,101,102,0x67.")
    return tuple(int(part, 16 if "x" in part else 10) for part in parts)


apids_option = click.option(
    "--apids",
    type=Quantity("list", _parse_apids),
    default=",".join(map(str, USUAL_LINK.apids)),
    show_default=True,
    help="The APIDs of hails, commands, telemetry and files.",
)

_OPTIONS = (
    click.option(
        "--udp", type=_ADDRESS, metavar="HOST:PORT", help="This end's address, for bare space packets."
    ),
    click.option("--peer", type=_ADDRESS, metavar="HOST:PORT", help="With --udp, the other end's address."),
    click.option(
        "--uplink-rate", type=_RATE, help=f"Such as 9.6kbit/s.  [default: the port's, or {USUAL_RATE}]"
    ),
    click.option(
        "--downlink-rate", type=_RATE, help=f"Such as 1Mbit/s.  [default: the port's, or {USUAL_RATE}]"
    ),
    click.option("--latency", type=TIME, default="100ms", show_default=True, help="One way."),
    apids_option,
    *(
        click.option(
            f"--{end}-entity",
            type=int,
            metavar="ID",
            default=entity,
            show_default=True,
            help=f"The {end}'s CFDP entity id.",
        )
        for end, entity in (("ground", USUAL_LINK.ground_entity), ("satellite", USUAL_LINK.satellite_entity))
    ),
    click.option(
        "--checksum",
        type=click.Choice(list(CHECKSUMS), case_sensitive=False),
        default=USUAL_LINK.checksum,
        show_default=True,
        help="Of the files that this end sends.",
    ),
    click.option("--pdu-crc", is_flag=True, help="End each CFDP packet that this end sends with a CRC."),
)


def link_of(radio: list[Any], baud: int | None = None) -> Link:
    """A rate that was not given is that of the serial port, if there is one."""
    usual = baud / BITS_PER_SERIAL_BYTE if baud else parse_rate(USUAL_RATE)
    return Link(*(usual if value is None else value for value in radio))


def link_options(command: Command) -> Command:
    """Gives a command `udp` (both addresses, or None), `link_settings` and `radio`, for `link_of`."""

    @wraps(command)
    def gathered(udp: Address | None, peer: Address | None, **options: Any) -> None:
        if (udp is None) != (peer is None):
            raise click.UsageError("--udp and --peer go together: this end's address, and the other end's.")
        link_settings = LinkSettings(*(options.pop(field.name) for field in fields(LinkSettings)))
        radio = [options.pop(name) for name in ("uplink_rate", "downlink_rate", "latency")]
        command(udp=udp and (udp, peer), link_settings=link_settings, radio=radio, **options)

    for option in reversed(_OPTIONS):
        gathered = option(gathered)
    return gathered
