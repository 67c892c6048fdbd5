"""GeoTIFFs that a GIS opens in the right place, with colours and class names."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import Resampling

from orbayes.ground.maps.record import Record
from orbayes.ground.scenes import Grid, Window
from orbayes.shared.formats.description import LandClass

Layer = Callable[[Window], NDArray]  # gives (rows, columns) or (rows, columns, bands) values

RECORD_TAG = "ORBAYES"
_TILE = 256
_OVERVIEWS_FROM = 2048  # pixels on the longer side
_LONGEST_NAME_LIST = 2**16  # GDAL lists category names by pixel value, from zero


def write_geotiff(path: Path, grid: Grid, record: Record, layer: Layer, unknown: Layer | None) -> None:
    """Write tile by tile. The file's mask leaves out the pixels that are `unknown`."""
    pixel = layer(np.s_[:1, :1])
    is_map = record.kind == "map"
    profile = {
        **grid.profile,
        "driver": "GTiff",
        "count": pixel.size,
        "dtype": pixel.dtype.name,
        "nodata": record.nodata if is_map else np.nan,
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": _TILE,
        "interleave": "band",
        "compress": "deflate",
        "zlevel": 6 if is_map else 1,
        "predictor": 1 if is_map else 3,
        "bigtiff": "if_safer",
    }
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "w", **profile) as dataset:
        _describe(dataset, record)
        for _, window in dataset.block_windows(1):
            dataset.write(np.moveaxis(np.atleast_3d(layer(window.toslices())), -1, 0), window=window)
            if unknown:
                dataset.write_mask(~unknown(window.toslices()), window=window)
        if max(grid.shape) > _OVERVIEWS_FROM:
            levels = int(np.log2(max(grid.shape) / _TILE))
            dataset.build_overviews([2**level for level in range(1, levels + 1)], Resampling.nearest)


def class_table_xml(record: Record) -> bytes:
    """GDAL's ``.aux.xml`` for a map. TIFF has no place for class names, nor for colours of signed ids."""
    entries = _entries(record)
    dataset = Element("PAMDataset")
    band = SubElement(dataset, "PAMRasterBand", band="1")
    if entries[0].id >= 0 and entries[-1].id < _LONGEST_NAME_LIST:
        names = {entry.id: entry.name for entry in entries}
        categories = SubElement(band, "CategoryNames")
        for value in range(entries[-1].id + 1):
            SubElement(categories, "Category").text = _printable(names.get(value, ""))
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    # Name, GDALRATFieldType and GDALRATFieldUsage of each column.
    columns = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
    for index, column in enumerate(columns):
        definition = SubElement(table, "FieldDefn", index=str(index))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, tag).text = str(text)
    for index, entry in enumerate(entries):
        row = SubElement(table, "Row", index=str(index))
        for cell in (entry.id, _printable(entry.name), *_rgb(entry)):
            SubElement(row, "F").text = str(cell)
    ElementTree.indent(dataset)
    return ElementTree.tostring(dataset, encoding="utf-8")


def _describe(dataset: rasterio.io.DatasetWriter, record: Record) -> None:
    dataset.update_tags(**{RECORD_TAG: record.as_text()})
    if record.kind == "probabilities":
        dataset.descriptions = [_printable(entry.name) for entry in record.classes]
    else:
        dataset.descriptions = ["class" if record.kind == "map" else record.kind]
    if record.kind == "map":
        dataset.update_tags(1, **{f"CLASS_{entry.id}": _printable(entry.name) for entry in record.classes})
        if dataset.dtypes[0] in ("uint8", "uint16"):
            dataset.write_colormap(1, {entry.id: _rgb(entry) for entry in _entries(record)})


def _entries(record: Record) -> list[LandClass]:
    unknown = [] if record.unknown is None else [LandClass(record.unknown, "unknown", "#000000")]
    return sorted([*record.classes, *unknown], key=lambda entry: entry.id)


def _rgb(entry: LandClass) -> tuple[int, ...]:
    return tuple(bytes.fromhex(entry.colour[1:]))


def _printable(name: str) -> str:
    """XML cannot hold control characters."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", name)
