"""A downlink product as map files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from orbayes.flight import Product, read_product
from orbayes.ground.maps.folders import check_folders, files_for, is_done
from orbayes.ground.maps.products import find_products, fingerprint
from orbayes.ground.maps.reading import MAX_MAP_PIXELS
from orbayes.ground.maps.writing import MapFiles, map_writer
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.formats.rasters import grid_in_header
from orbayes.shared.errors import OrbayesError
from orbayes.shared.navigation.placing import Camera, place_capture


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
    files.check([Path(product)], overwrite=overwrite)
    content = read_product_to_map(Path(product))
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
    write_product_maps(content, product_grid(content, navigation), files, overwrite=overwrite)
    return content


def decode_products(
    sources: Sequence[Path], folders: MapFiles, overwrite: bool
) -> Iterator[tuple[str, str | OrbayesError]]:
    """Yield each product's name, with ``decoded``, ``skipped``, ``without_map`` or its error.

    `folders` has one for the map, and for any layers. A product gives those of them that it holds.
    """
    if not (products := find_products(sources)):
        raise OrbayesError(f"{sources[0]} holds no downlink product. Name the folder that contact fills.")
    check_folders(folders)
    for name, path in products.items():
        try:
            content, job = read_product_to_map(path), f"{fingerprint(path)} {folders.crs}"
            files = held_by(content, files_for(name, folders))
            if not content.map_scale:
                yield name, "without_map"
            elif not overwrite and is_done(files, content.model_id, job):
                yield name, "skipped"
            else:
                files.check([path], overwrite=True)
                write_product_maps(content, product_grid(content), files, job=job, overwrite=True)
                yield name, "decoded"
        except OrbayesError as error:
            yield name, error


def read_product_to_map(path: Path) -> Product:
    product = read_product(path)
    if product.shape[0] * product.shape[1] > MAX_MAP_PIXELS:
        raise OrbayesError(f"{path} has more than {MAX_MAP_PIXELS:,} pixels. Split such captures on board.")
    return product


def held_by(product: Product, files: MapFiles) -> MapFiles:
    """Without the layers that the product lacks."""
    lacking: dict[str, Any] = dict.fromkeys({"confidence", "novelty"} - product.section_bytes.keys())
    return replace(files, **lacking)


def write_product_maps(
    product: Product, grid: Grid, files: MapFiles, *, job: str | None = None, overwrite: bool
) -> None:
    with map_writer(files, grid, product.classes, product.model_id, job=job, overwrite=overwrite) as write:
        write(grid.whole, product)


def product_grid(product: Product, navigation: str | PathLike | None = None) -> Grid:
    """Where a product lies: by `navigation`, or else by its projection, its grid or its `geo points`."""
    lines, shape = product.georeferencing, product.shape
    if navigation:
        camera = Camera.read(Path(navigation), lines, shape)
        return Grid(*shape).placed_by(camera.places(), camera)
    return grid_in_header(lines, *shape).placed_by(product.places or place_capture(lines, shape).places)
