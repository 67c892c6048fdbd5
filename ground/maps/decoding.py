"""A downlink product as map files."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from orbayes.flight import Product, read_product
from orbayes.ground.maps.products import find_products, fingerprint
from orbayes.ground.maps.reading import MAX_MAP_PIXELS, open_layer
from orbayes.ground.maps.writing import SUFFIXES, MapFiles, map_writer
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.formats.rasters import grid_in_header
from orbayes.shared.errors import OrbayesError
from orbayes.shared.navigation.placing import Camera, Placing, place_capture


def decode_product(
    product: str | PathLike,
    out: str | PathLike,
    *,
    confidence: str | PathLike | None = None,
    novelty: str | PathLike | None = None,
    polygons: str | PathLike | None = None,
    crs: str | None = None,
    navigation: str | PathLike | None = None,
    overwrite: bool = False,
) -> Product:
    """Write the map in a downlink product, and the layers asked for.

    Parameters
    ----------
    product
        The product's path.
    out, confidence, novelty, overwrite
        A ``.tif`` or ``.npy`` file for the map and for each layer, and whether to replace what is there.
    polygons, crs
        As for `classify_scene`.
    navigation
        A ``.nav`` file that places the map instead of what came down with it.

    Raises
    ------
    OrbayesError
        If the product is damaged or lacks a layer that is asked for, or an output exists.
    """
    files = MapFiles.of(out, confidence, novelty, None, polygons, crs=crs)
    return _decode(Path(product), files, navigation, overwrite)


def _decode(
    product: Path, files: MapFiles, navigation: str | PathLike | None, overwrite: bool, job: str | None = None
) -> Product:
    files.check([product], overwrite=overwrite)
    content = read_product(product)
    if content.shape[0] * content.shape[1] > MAX_MAP_PIXELS:
        raise OrbayesError(
            f"{product} has more than {MAX_MAP_PIXELS:,} pixels. Split such captures on board."
        )
    if content.labels is None:
        raise OrbayesError(
            f"{product} holds only class shares, which `orbayes inspect` shows. "
            "A plan's rule asked for no more, or --downlink had no room for a map. Change that on board."
        )
    for kind in files.paths.keys() - {"map"}:
        if getattr(content, kind) is None:
            raise OrbayesError(
                f"{product} holds no {kind}: a rule or the --downlink budget left it out, "
                f"or its model gives none. Leave out --{kind}."
            )
    grid = product_grid(content, navigation)
    with map_writer(files, grid, content.classes, content.model_id, job=job, overwrite=overwrite) as write:
        write(grid.whole, content)
    return content


def decode_products(
    sources: Sequence[Path], folders: Mapping[str, Path | None], crs: str | None, overwrite: bool
) -> Iterator[tuple[str, str | OrbayesError]]:
    """Yield each product's name, with ``decoded``, ``skipped``, ``without_map`` or its error.

    `folders` has one for the ``map``, and for any layers. A product gives those of them that it holds.
    """
    if not (products := find_products(sources)):
        raise OrbayesError(f"{sources[0]} holds no downlink product. Name the folder that contact fills.")
    for folder in filter(None, folders.values()):
        if folder.suffix.lower() in (*SUFFIXES, ".gpkg") and not folder.is_dir():
            raise OrbayesError(f"{folder} names a file, but each product gets its own. Name a folder.")
    ends = {"map": ".tif", "confidence": ".confidence.tif", "novelty": ".novelty.tif", "polygons": ".gpkg"}
    for name, path in products.items():
        try:
            held = {"polygons", *read_product(path).section_bytes}
            files = {kind: at / f"{name}{ends[kind]}" for kind, at in folders.items() if at and kind in held}
            job, old = f"{fingerprint(path)} {crs}", files.get("map")
            record = open_layer(old).record if old and old.exists() and not overwrite else None
            is_own = record is not None and record.job == job
            if not old or (is_own and all(map(Path.exists, files.values()))):
                yield name, "skipped" if is_own else "without_map"
            else:
                _decode(path, MapFiles(**files, crs=crs), None, overwrite or is_own, job)
                yield name, "decoded"
        except OrbayesError as error:
            yield name, error


def product_grid(product: Product, navigation: str | PathLike | None = None) -> Grid:
    """Where a product lies: by `navigation`, or else by its projection, its grid or its `geo points`."""
    lines, shape = product.georeferencing, product.shape
    if navigation:
        camera = Camera.read(Path(navigation), lines, shape)
        return Grid(*shape).placed_by(Placing(camera.places(), camera))
    return grid_in_header(lines, *shape).placed_by(
        Placing(product.places or place_capture(lines, shape).places)
    )
