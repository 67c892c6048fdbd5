"""What is learnt from: one scene, or any number of downlink products."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight import Product, read_product
from orbayes.ground.learning.pixels import Pixels, Tagger, pixels_of_product, pixels_of_scene
from orbayes.ground.maps.products import find_products, is_product, product_name
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.scenes.options import FileOrArray, SceneOptions
from orbayes.ground.training.run import Run
from orbayes.shared.errors import OrbayesError

Source = FileOrArray | Product | list[FileOrArray | Product] | Mapping[str, Product]
# Products under their names, or the files of a scene under none.
Captures = Mapping[str, Product | Path | list[FileOrArray]]


def captures_in(source: Source) -> Captures:
    if isinstance(source, Mapping):
        return source or captures_in([])
    parts = source if isinstance(source, list) else [source]
    given = [part for part in parts if isinstance(part, Product)]
    rest = [part for part in parts if not isinstance(part, Product)]
    paths = [Path(part) for part in rest if not isinstance(part, np.ndarray)]
    holders = [path for path in paths if is_product(path) or (path.is_dir() and find_products([path]))]
    if not given and not holders:
        return {"": rest}
    if len(holders) < len(rest):
        other = next((path for path in paths if path not in holders), "An array")
        raise OrbayesError(f"{other} is no product, and holds none. Give one scene, or only products.")
    named = {product_name(Path(product._name)): product for product in given}
    if len(named) < len(given):
        raise OrbayesError("Several of the products have one name. Give their paths instead.")
    return {**find_products(holders), **named}


def read_captures(
    run: Run,
    extractor: FlightNetwork,
    captures: Captures,
    options: SceneOptions | None,
    tagger: Callable[[str], Tagger],
    traced: bool = False,
) -> tuple[dict[str, Pixels], tuple[str, ...]]:
    """The pixels of each, and warnings. Of several products, one that cannot be used is only a warning."""
    found, warnings = {}, []
    for name, capture in captures.items():
        try:
            if isinstance(capture, list):
                pixels = pixels_of_scene(run, extractor, capture, options, tagger(name), traced=traced)
            else:
                product = read_product(capture) if isinstance(capture, Path) else capture
                pixels = pixels_of_product(run, product, tagger(name))
        except OrbayesError as error:
            if len(captures) == 1:
                raise
            warnings.append(f"Left out {name}. {error}")
        else:
            found[name] = replace(pixels, files=(capture,)) if isinstance(capture, Path) else pixels
            warnings += [f"{name}: {text}" if len(captures) > 1 else text for text in pixels.warnings]
    if not found:
        raise OrbayesError(f"None of the {len(captures):,} products can be used. {warnings[0]}")
    return found, tuple(warnings)


def joined(parts: Sequence[Pixels]) -> Pixels:
    """As if the captures lay one below the other, too far apart to share a neighbourhood."""
    gap = 2 * max(part.grid.rows for part in parts) + 64
    moved = [vars(replace(part, rows=part.rows + index * gap)) for index, part in enumerate(parts)]
    whole: dict[str, Any] = {
        name: np.concatenate([part[name] for part in moved])
        for name, value in moved[0].items()
        if isinstance(value, np.ndarray)
    }
    files = tuple(file for part in parts for file in part.files)
    return replace(parts[0], **whole, lost=sum(part.lost for part in parts), files=files)
