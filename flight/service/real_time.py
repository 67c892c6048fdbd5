"""The service on a real clock, with a real camera, and under systemd if that started it."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

from orbayes.flight.service.service import Service
from orbayes.shared.link.streams import Carrier, NoCarrier

_IDLE_SECONDS = 0.5
_WORKER_SECONDS = 0.02
_NOTIFY_SECONDS = 1.0


def serve_in_real_time(service: Service, carrier: Carrier, should_stop: Callable[[], bool]) -> None:
    """Run until the carrier ends or `should_stop`, and then until the job under way has ended."""
    _notify(b"READY=1")
    wait = notify_at = 0.0
    is_stopping, bells = False, [bell for bell in [service.store.inbox.watch.bell] if bell >= 0]
    while not is_stopping or service.is_working:
        if (packets := carrier.packets(wait, bells)) is None:
            packets, carrier, is_stopping = [], NoCarrier(), True
        is_stopping = is_stopping or should_stop()
        service.turn(packets, may_begin=not is_stopping)
        wait = _WORKER_SECONDS if service.is_working else _IDLE_SECONDS
        if not carrier.congested:
            carrier.send(service.transmit())
            wait = wait if is_stopping else min(wait, service.wake_at - service.clock.elapsed())
        if (now := service.clock.elapsed()) >= notify_at:
            notify_at = now + _NOTIFY_SECONDS
            _notify(b"WATCHDOG=1" + b"\nEXTEND_TIMEOUT_USEC=90000000" * is_stopping)
    service.transfers.save()


def _notify(message: bytes) -> None:
    """As sd_notify(3) describes."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        # If this one is lost, the next may arrive.
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
