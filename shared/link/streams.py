"""What carries packets in real time, and the byte streams among that: a pair of pipes, or a serial port."""

import os
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.datagrams import Datagrams
from orbayes.shared.link.frames import FrameReader, Packet

_SILENCE_SECONDS = 1.0
BITS_PER_SERIAL_BYTE = 10


class NoCarrier:
    """Nobody listens, and nobody will speak."""

    congested = False

    def send(self, frames: Sequence[bytes]) -> None:
        pass

    def packets(self, timeout: float, bells: Sequence[int] = ()) -> list[Packet]:
        select.select(bells, [], [], max(timeout, 0))
        return []


class Stream:
    """Frames on two file descriptors. Writing never blocks, so two ends cannot lock each other up."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self.unsent = bytearray()
        self._reader, self._heard_at = FrameReader(), time.monotonic()

    @property
    def congested(self) -> bool:
        return bool(self.unsent)

    def send(self, frames: Sequence[bytes]) -> None:
        self.unsent += b"".join(frames)

    def exchange(self, timeout: float, bells: Sequence[int] = ()) -> bytes | None:
        """Send what can be sent and wait for bytes. Returns what came, or None once the peer is gone."""
        deadline = time.monotonic() + timeout
        try:
            while True:
                left, wanted = max(deadline - time.monotonic(), 0), [self._reading, *bells]
                readable, writable, _ = select.select(wanted, [self._writing] * self.congested, [], left)
                if writable:
                    del self.unsent[: os.write(self._writing, self.unsent[: select.PIPE_BUF])]
                    if self.unsent:
                        continue
                if self._reading in readable:
                    return os.read(self._reading, 2**16) or None
                return b""
        except BlockingIOError:
            return b""
        except OSError:  # a broken pipe, or a port that was unplugged
            return None

    def packets(self, timeout: float, bells: Sequence[int] = ()) -> list[Packet] | None:
        """What arrives within `timeout` seconds or until one of `bells` is readable, or None at the end."""
        data = self.exchange(timeout, bells)
        if data is None:
            return None
        if data:
            self._heard_at = time.monotonic()
        silent = time.monotonic() - self._heard_at > _SILENCE_SECONDS  # so the end of a frame was lost
        return self._reader.flush() if silent else self._reader.feed(data)


# While one is `congested`, nothing more should be sent.
Carrier = Stream | Datagrams | NoCarrier


@contextmanager
def serial_stream(port: str, baud: int, exclusive: bool | None = None) -> Iterator[Stream]:
    import serial

    try:
        line = serial.Serial(port, baud, exclusive=exclusive)
    except (serial.SerialException, ValueError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise OrbayesError(
            f"Cannot open the serial port {port}: {cause}. Check its name, its rate and your permissions."
        ) from error
    with line:
        yield Stream(line.fileno(), line.fileno())
