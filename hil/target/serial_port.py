"""A board on a serial line."""

import serial

from orbayes.hil.target.connection import Target
from orbayes.shared.errors import OrbayesError


class SerialTarget(Target):
    """``orbayes-flight serve --serial PORT --simulated`` must already be running at the other end."""

    def __init__(self, port: str, baud: int, patience: float) -> None:
        super().__init__(f"The board on {port}", patience)
        try:
            self._port = serial.Serial(port, baud, timeout=0, exclusive=True)
        except (serial.SerialException, ValueError) as error:
            raise OrbayesError(
                f"Cannot use the serial port {port}: {error}. Check its name and your permissions."
            ) from error
        self._source = self._sink = self._port.fileno()

    def close(self) -> None:
        self._port.close()
