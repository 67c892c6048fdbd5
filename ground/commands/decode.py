"""``orbayes decode``"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from orbayes.ground.commands.options import crs_option, polygons_option
from orbayes.shared.cli.options import OUTPUT, PATH, finish, overwrite_option
from orbayes.shared.errors import OrbayesError

_GOOD_FIT = 0.2  # pixels


@click.command()
@click.argument("products", metavar="PRODUCT", type=PATH, nargs=-1, required=True)
@click.option("--out", type=OUTPUT, required=True, help="The map or cube, as .tif or .npy, or a folder.")
@click.option("--confidence", type=OUTPUT, help="Also write the confidence, in the 32 levels that came down.")
@click.option("--novelty", type=OUTPUT, help="Also write how unlike the training data each pixel is.")
@crs_option
@polygons_option
@click.option("--navigation", type=PATH, metavar="NAME.nav", help="Place the map by this file instead.")
@overwrite_option
def decode(products: tuple[Path, ...], out: Path, navigation: Path | None, **options: Any) -> None:
    """Turn a downlink product into a map, placed where its capture was.

    For several products, or folders of them, each output is a folder, and a rerun does only what is new.
    Fetched raw data, whose name ends in .ccsds123, becomes a cube instead.
    """
    from orbayes.flight.core.raw import RAW_SUFFIX
    from orbayes.ground.inspection import describe_product
    from orbayes.ground.maps.areas import Extent
    from orbayes.ground.maps.decoding import decode_product, decode_products, product_grid
    from orbayes.ground.maps.writing import MapFiles

    product, layers = products[0], ("confidence", "novelty", "polygons")
    written = {"map": out} | {kind: options[kind] for kind in layers if options[kind]}
    if products[1:] or product.is_dir():
        if navigation:
            raise click.UsageError("--navigation places one capture. Give one product, or leave it out.")
        folders = MapFiles(**written, crs=options["crs"])
        _decode_many(decode_products(products, folders, options["overwrite"]), out)
        return
    if product.suffix.lower() == RAW_SUFFIX:
        if len(written) > 1 or options["crs"] or navigation:
            raise OrbayesError(f"{product} is raw data, not a map. Give only --out.")
        _decode_cube(product, out, options["overwrite"])
        return
    content = decode_product(product, out, navigation=navigation, **options)
    grid, warnings = product_grid(content, navigation), []
    if content.map_scale > 1:
        warnings.append(
            f"to fit its downlink budget, the map came down in blocks of {content.map_scale} x "
            f"{content.map_scale} pixels. The class shares are exact."
        )
    if re.search(b"map info|geo points", content.georeferencing) and not grid.is_placed:
        warnings.append("the capture's georeferencing cannot be read, so the map is not placed.")
    if content.places and content.places.error > _GOOD_FIT and grid.swath and not navigation:
        warnings.append(
            f"the grid that came down misses by up to {content.places.error:.1f} pixels. "
            "The capture's --navigation file would place every row."
        )
    assert content.labels is not None
    extent = Extent(len(content.classes))
    extent.add_map(content.labels, grid)
    facts, text = describe_product(content, extent.by_id(content.classes, content.counts))
    facts["georeferenced"] = grid.is_placed
    text += f"\n\nWrote {', '.join(map(str, written.values()))}."
    finish(facts | written, text, warnings=warnings)


def _decode_many(decoded: Iterable[tuple[str, str | OrbayesError]], out: Path) -> None:
    outcomes: dict[str, Any] = {"decoded": [], "skipped": [], "without_map": [], "failed": {}}
    for name, outcome in decoded:
        if isinstance(outcome, OrbayesError):
            outcomes["failed"][name] = str(outcome)
            click.echo(f"Failed: {outcome}", err=True)
        else:
            outcomes[outcome].append(name)
    summary = "{}: {} decoded, {} already done, {} without a map, {} failed."
    finish(outcomes, summary.format(out, *map(len, outcomes.values())))
    if outcomes["failed"]:
        raise OrbayesError(f"{next(iter(outcomes['failed']))} and any other named above were not decoded.")


def _decode_cube(fetched: Path, out: Path, overwrite: bool) -> None:
    from orbayes.ground.inspection import describe_raw
    from orbayes.ground.maps.cubes import decode_raw

    warnings = decode_raw(fetched, out, overwrite=overwrite)
    facts, text = describe_raw(fetched)
    finish(facts | {"cube": out}, f"{text}\n\nWrote {out}.", warnings=warnings)
