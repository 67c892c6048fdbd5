"""``orbayes-flight serve``"""

import os
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from orbayes.flight.commands.options import correction_option, downlink_option, memory_option, threads_option
from orbayes.flight.core.downlink import MAX_SPECTRA
from orbayes.flight.service.real_time import serve_in_real_time
from orbayes.flight.service.service import Service
from orbayes.flight.service.settings import Clock, Settings
from orbayes.flight.service.simulation import Simulation
from orbayes.flight.slots.storage import locked_storage
from orbayes.shared.cli.link_options import link_of, link_options
from orbayes.shared.cli.options import PATH, SIZE, TIME, baud_option, finish, trust_option, wants_json
from orbayes.shared.files import check_folder
from orbayes.shared.formats.keys import load_keyring
from orbayes.shared.link.datagrams import Address, open_datagrams
from orbayes.shared.link.events import Logged
from orbayes.shared.link.frames import Apid
from orbayes.shared.link.settings import LinkSettings
from orbayes.shared.link.streams import Carrier, NoCarrier, Stream, serial_stream


@click.command(context_settings={"show_default": True})
@click.option("--image", required=True, type=PATH, metavar="SAT.img", help="The satellite image to boot.")
@trust_option("A public key.", required=True)
@click.option(
    "--store", required=True, type=PATH, metavar="FOLDER", help="The camera writes to FOLDER/inbox."
)
@click.option(
    "--quota",
    type=SIZE,
    default="1GiB",
    help="Storage for captures and products. Past it, acknowledged captures go, oldest first.",
)
@memory_option
@threads_option
@downlink_option
@click.option(
    "--drift",
    type=click.FloatRange(0, 1),
    metavar="FRACTION",
    default=Settings.drift,
    help="A capture has drifted if its share of novel pixels exceeds the false-alarm rate by this much.",
)
@click.option(
    "--spectra",
    type=click.IntRange(0, MAX_SPECTRA),
    metavar="N",
    default=Settings.spectra,
    help="The most pixels in a product that go down with their spectra.",
)
@correction_option
@click.option("--job-memory", type=SIZE, default="160MiB", help="The most that a job takes, beyond --memory.")
@click.option("--job-time", type=TIME, default="30min", help="The most that a job lasts.")
@click.option("--serial", "port", metavar="PORT", help="Use this port instead of standard input and output.")
@baud_option
@link_options
@click.option(
    "--simulated", is_flag=True, help="Take time, captures and faults from a harness. Never in flight."
)
def serve(
    port: str | None,
    baud: int,
    udp: tuple[Address, Address] | None,
    radio: list[Any],
    link_settings: LinkSettings,
    no_correction: bool,
    simulated: bool,
    **options: Any,
) -> None:
    """Run the on-board service until its input ends, or until SIGTERM.

    It classifies captures, sends products down and takes models up, in CCSDS space packets. Events are also
    written to standard error. With /dev/null as its input it classifies with no station attached.
    The rates and the latency are those of a platform's radio, behind --udp; a pass brings its own.
    """
    if udp and (port or simulated):
        raise click.UsageError("--udp goes with neither --serial nor --simulated.")
    uplink_rate, downlink_rate, _ = radio
    if not udp and (uplink_rate, downlink_rate) != (None, None):
        raise click.UsageError("The rates need --udp. On a byte stream, give them to `orbayes contact`.")
    if simulated and Apid.TEST in link_settings.apids:
        raise click.UsageError(
            f"Under --simulated, APID {Apid.TEST:d} is the harness's. Choose other --apids."
        )
    if wants_json() and not (port or udp):
        raise click.UsageError("Standard output carries the packets, so --json needs --serial or --udp.")
    if not (port or udp) and sys.stdout.isatty() and sys.stdin.isatty():
        click.echo(
            "Waiting for packets. To talk to this, make it the --target of `orbayes contact`.", err=True
        )
    platform_radio = link_of(radio) if udp else None
    settings = Settings(**options, correction=not no_correction)
    check_folder(settings.store)
    load_keyring(settings.trust)  # a simulation would not say so before its first tick
    with locked_storage(settings.image) as storage, ExitStack() as stack:
        stream = stack.enter_context(serial_stream(port, baud)) if port else Stream(0, 1)
        if simulated:
            Simulation(settings, link_settings).serve(stream)
        else:
            carrier: Carrier = stream
            if udp:
                carrier = stack.enter_context(open_datagrams(*udp))
            elif not port and os.path.samestat(os.fstat(0), Path(os.devnull).stat()):
                carrier = NoCarrier()
            stops: list[int] = []  # a stop lets the capture under way finish, and the transfers be saved
            before = signal.signal(signal.SIGTERM, lambda number, frame: stops.append(number))
            stack.callback(signal.signal, signal.SIGTERM, before)
            service = Service(settings, storage, Clock(), _echo, link_settings, platform_radio)
            serve_in_real_time(service, carrier, lambda: bool(stops))
    if port or udp:
        said = f"{port} was closed." if port else "The service has stopped."
        finish({"port": port, **asdict(settings)}, said)


def _echo(logged: Logged) -> None:
    with suppress(OSError):  # a log on a full disk must not stop the service
        click.echo(str(logged.event), err=True)
