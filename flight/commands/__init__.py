"""The ``orbayes-flight`` program."""

from orbayes.shared.cli.program import Program

main = Program(
    "orbayes-flight",
    __name__,
    {
        "classify": "Turn one capture into a downlink product.",
        "serve": "Run the on-board service over a byte stream or a serial port.",
    },
    help="The on-board software of Orbayes.",
)
