"""``orbayes inspect``"""

from pathlib import Path

import click

from orbayes.shared.cli.options import PATH, finish, trust_option
from orbayes.shared.errors import OrbayesError


@click.command()
@click.argument("file", type=PATH)
@trust_option("Check the signatures in a satellite image or upload against this key.")
def inspect(file: Path, trust: tuple[Path, ...]) -> None:
    """Describe any file that Orbayes wrote, after checking that it is whole.

    That is a model image, downlink product, raw data, map or layer, satellite image, upload, key, checkpoint,
    ONNX network, run folder or folder of products.
    """
    from orbayes.ground.inspection import describe

    facts, text = describe(file, trust)
    finish(facts, text)
    if trust and facts["kind"] == "satellite-image" and not facts["boots"]:
        raise OrbayesError(
            f"No model in {file} boots with these keys. Give every key that it was flashed with."
        )
