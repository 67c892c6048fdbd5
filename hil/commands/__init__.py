"""The ``orbayes-hil`` program."""

from orbayes.shared.cli.program import Program

main = Program(
    "orbayes-hil",
    __name__,
    {
        "run": "Fly a scenario and judge it.",
        "demo": "Run a whole mission on Indian Pines, from training to a downlinked map.",
    },
    help="The test harness of Orbayes: real flight software under a satellite's limits.",
)
