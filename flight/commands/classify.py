"""``orbayes-flight classify``"""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from orbayes.flight.commands.options import correction_option, downlink_option, memory_option, threads_option
from orbayes.flight.core.capture import Capture
from orbayes.flight.core.downlink import ProductSummary, write_product
from orbayes.flight.core.model import Model
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option, trust_option
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable
from orbayes.shared.units import format_size


@click.command()
@click.argument("capture_path", metavar="CAPTURE", type=PATH)
@click.option("--model", "model_path", type=PATH, metavar="MODEL.orb", help="A model image.")
@click.option("--image", type=PATH, metavar="SAT.img", help="A satellite image to boot from, instead.")
@trust_option("A public key for --image.")
@click.option("--out", type=OUTPUT, required=True, metavar="PRODUCT.orbp", help="For `orbayes decode`.")
@memory_option
@downlink_option
@threads_option
@click.option(
    "--false-alarm-rate",
    type=float,
    metavar="FRACTION",
    help="Mark more pixels unknown, at the cost of this share (such as 0.01) of known ones. 0 marks none.",
)
@correction_option
@overwrite_option
def classify(
    capture_path: Path,
    model_path: Path | None,
    image: Path | None,
    trust: tuple[Path, ...],
    out: Path,
    false_alarm_rate: float | None,
    no_correction: bool,
    overwrite: bool,
    **limits: Any,
) -> None:
    """Turn one capture into a downlink product.

    CAPTURE is a .npy array of (rows, columns, bands), or raw BIL, BIP or BSQ with an ENVI header.
    A file NAME.nav beside NAME.hdr places it on the Earth.
    """
    if bool(model_path) == bool(image) or bool(image) != bool(trust):
        raise click.UsageError("Give either --model MODEL.orb, or --image SAT.img with --trust NAME.pub.")
    if out.suffix.lower() in (".tif", ".tiff", ".npy"):
        raise OrbayesError(
            f"Flight writes a downlink product, not a map like {out}. Pass --out {out.with_suffix('.orbp')}, "
            "and make the map from that with `orbayes decode`."
        )
    check_writable(out, overwrite=overwrite)
    capture = Capture.open(capture_path)

    def work(model: Model) -> tuple[str, ProductSummary]:
        threshold = None if false_alarm_rate is None else model.novelty_threshold(false_alarm_rate)
        choices: Any = limits | {"unknown_above": threshold, "correction": not no_correction}
        # The output has been checked, and the work is done again if a bit flips during it.
        return model.id, write_product(model, capture, out, overwrite=True, **choices)

    if image and trust:
        # Signatures cost memory, which a bare model should not pay for.
        from orbayes.flight.slots.boot import Bootloader
        from orbayes.flight.slots.storage import locked_storage
        from orbayes.shared.formats.keys import load_keyring

        with locked_storage(image, shared=True) as storage:
            bootloader = Bootloader(storage, load_keyring(trust), partial(click.echo, err=True))
            model_id, summary = bootloader.run(work)
    else:
        assert model_path
        model_id, summary = work(Model.load(model_path))

    result = asdict(summary) | {"product": out, "model": model_id, "warnings": capture.warnings}
    result["inference_seconds"] = result.pop("seconds")
    scale = summary.map_scale
    detail = {0: "class shares only", 1: "the full map"}.get(scale, f"a map of {scale} x {scale} pixel cells")
    finish(
        result,
        f"Classified {summary.pixels:,} pixels in {summary.seconds:.2f} s ({summary.isa}), "
        f"in {format_size(summary.arena_bytes)} of memory. {summary.unknown_share:.1%} of them are unknown.\n"
        f"Capture: {summary.findings}.\n"
        f"Wrote {out}: {summary.bytes:,} bytes, {detail}.",
        warnings=capture.warnings,
    )
