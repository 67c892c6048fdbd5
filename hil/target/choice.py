"""From a scenario's `target` to running flight software."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from orbayes.hil.scenario.setup import Setup
from orbayes.hil.target.connection import Target
from orbayes.hil.target.processes import CommandTarget, EmulatedTarget, LocalTarget
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.streams import serial_stream

IMAGE, KEYS = "satellite.img", "test"  # in the folder of a satellite that the harness flashes itself
_SERVE = ["-P", "-c", "from orbayes.flight.commands import main; main()", "serve"]
_ENFORCED = {
    "local": ("link", "passes", "storage", "cpu_share", "cores", "memory"),
    "qemu": ("link", "passes", "storage"),
    "command": ("link", "passes", "storage"),
    "serial": ("link", "passes"),
}


def target_kind(target: str) -> str:
    kind = target.partition(":")[0]
    return kind if kind in ("qemu", "serial") or target == "local" else "command"


def enforced_limits(target: str) -> tuple[str, ...]:
    return _ENFORCED[target_kind(target)]


def open_target(setup: Setup, folder: Path) -> Target:
    """A board on a serial port must be running already. Any other target starts at its first exchange."""
    kind, place = target_kind(setup.target), setup.target.partition(":")[2]
    if kind == "serial" and setup.key is None:
        raise OrbayesError("A board on a serial port is flashed by you. Give its signing key with --key.")
    if kind in ("local", "qemu") and setup.key is not None:
        raise OrbayesError(f"The harness flashes a {kind} target with a key of its own. Leave out the key.")
    if kind == "serial":
        port, baud = _port_and_baud(place)
        return Target(f"The board on {port}", setup.patience, serial_stream(port, baud, exclusive=True))
    options, log = _serve_options(setup, folder), folder / "flight.log"
    if kind == "local":
        command = [sys.executable, *_SERVE, *options]
        return LocalTarget("The flight software", command, log, setup.patience, setup.computer)
    if kind == "qemu":
        command = [*_emulated_python(place), *_SERVE, *options]
        return EmulatedTarget("The flight software under qemu", command, log, setup.patience)
    return CommandTarget(f"The command {setup.target!r}", _words(setup.target) + options, log, setup.patience)


def _serve_options(setup: Setup, folder: Path) -> list[str]:
    options: dict[str, object] = {
        "--quota": setup.computer.storage,
        "--threads": setup.computer.cores,
        "--memory": setup.flight.arena,
        "--downlink": setup.flight.product_size,
        "--drift": setup.flight.drift,
        "--spectra": setup.flight.spectra,
    }
    if setup.key is None:
        options["--image"] = folder / IMAGE
        options["--trust"] = folder / f"{KEYS}.pub"
        options["--store"] = folder / "store"
    return ["--simulated", *(f"{flag}={value}" for flag, value in options.items() if value is not None)]


def _port_and_baud(place: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([^@]+)(?:@(\d{1,8}))?", place)):
        raise OrbayesError(f"serial:{place} names no port. Write serial:/dev/ttyUSB0@115200.")
    return match[1], int(match[2] or 115200)


def _emulated_python(place: str) -> list[str]:
    root = Path(place).absolute()
    python = root / "usr/bin/python3"
    if not place or not python.exists():
        raise OrbayesError(
            f"qemu:{place} names no ARM root. Run scripts/arm-root.sh FOLDER and write qemu:FOLDER."
        )
    return [_program("qemu-arm"), "-cpu", "cortex-a9", "-L", str(root), str(python), "-I"]


def _words(command: str) -> list[str]:
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise OrbayesError(f"The target {command!r} is not a whole command. Check its quotes.") from error
    return [_program(program), *arguments]


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise OrbayesError(
        f"The target needs the program {name}, which is not installed. "
        "A target is local, qemu:FOLDER, serial:PORT or a command."
    )
