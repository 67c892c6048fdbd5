"""Reading features: GeoPackage, shapefile, GeoJSON and the like, or a CSV of coordinates."""

import glob
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from orbayes.ground.labels.attributes import Columns, class_field, tag_features
from orbayes.ground.labels.class_names import class_value
from orbayes.ground.labels.classes import Tag
from orbayes.ground.labels.features import FeatureLabels, Shapes
from orbayes.ground.labels.legends import vector_legend
from orbayes.ground.scenes.grid import WGS84, parse_crs
from orbayes.ground.scenes.options import LAYER_MARK, LabelOptions
from orbayes.shared.csv_files import TABLE_SUFFIXES, CsvTable, find_table, heading
from orbayes.shared.errors import FileFormatError, LabelError

_KML = (".kml", ".kmz")
_PADDED = (*_KML, ".gpx")  # GDAL lists every field that these formats allow
VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".sqlite", ".gdb", ".zip", *_PADDED)

_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
_ROW, _COLUMN = ("row", "line"), ("column", "col", "sample")
_X, _Y = ("x", "easting"), ("y", "northing")
_LONGITUDE, _LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
_PAIRS = ((_COLUMN, _ROW), (_X, _Y), (_LONGITUDE, _LATITUDE))
_KML_STYLES = ("altitudemode", "tessellate", "extrude", "visibility", "draworder")
_NOT_CLASSES = ("crs", "fid", *(name for pair in _PAIRS for names in pair for name in names))


def read_features(name: Path, options: LabelOptions) -> FeatureLabels:
    if name.suffix.lower() in TABLE_SUFFIXES:
        path, shapes, columns, layer = name, *_read_table(name), None
    else:
        path, shapes, columns, layer = _read_layer(name, options.layer, "Choose with --layer")
        if shapes.on_earth is None or not shapes.on_earth.size:
            raise LabelError(f"The layer {layer!r} of {path} has no features. Were the edits saved?")
    # Beside a row and a column, `product` says which capture they are of, unless it is to be the class.
    if shapes.in_pixels is not None and "product" in columns and heading(options.field or "") != "product":
        products = [str(cell).removeprefix("'") for cell in columns.pop("product")]
        shapes = replace(shapes, products=np.array(products))
    field, none = class_field(str(path), columns, options.field, _NOT_CLASSES), options.unlabelled
    legend = {} if layer is None else vector_legend(path, _embedded_style(path, layer), field)
    tags, tag_of = tag_features(str(path), columns, field, none, legend)
    all_touched = options.all_touched and layer is not None
    return FeatureLabels(str(name), shapes, tags, tag_of, all_touched, _files_of(path), none)


def read_vector_mask(name: Path) -> FeatureLabels:
    """It may have no features, as the clouds of a clear day have none."""
    path, shapes, _, _ = _read_layer(name, None, f"Name one as '{name}{LAYER_MARK}NAME'")
    assert shapes.on_earth is not None
    mask = FeatureLabels(str(path), shapes, [Tag(1)], np.zeros(len(shapes.on_earth), np.intp), True, [path])
    mask.lookup = np.zeros(1, np.int16)
    return mask


def _read_table(path: Path) -> tuple[Shapes, Columns]:
    table = find_table(path, lambda names: any(names & set(x) and names & set(y) for x, y in _PAIRS))
    if table is None:
        raise LabelError(
            f"{path} has no header that places labels. Expected the columns longitude,latitude or x,y or "
            "row,column, and one of classes."
        )
    return _table_shapes(table), dict(table.columns)


def _files_of(path: Path) -> list[Path]:
    beside = path.parent.glob(f"{glob.escape(path.stem)}.*") if path.suffix.lower() == ".shp" else ()
    return [path, *sorted(part for part in beside if part.suffix.lower() in _SHAPEFILE_PARTS)]


def has_layer(path: Path, layer: str) -> bool:
    with suppress(DataSourceError):  # reading it will say what is wrong
        return layer.casefold() in map(str.casefold, pyogrio.list_layers(path)[:, 0])
    return False


def _read_layer(name: Path, wanted: str | None, cure: str) -> tuple[Path, Shapes, Columns, str]:
    """The folders of a KML are its layers, and are read as one, with a field ``folder``."""
    file, _, own = str(name).partition(LAYER_MARK)
    path, wanted = Path(file), own or wanted
    parts = []
    try:
        layers = [layer for layer, geometry in pyogrio.list_layers(path) if geometry]
        if not layers:
            raise LabelError(f"{path} has no layer with geometry. Give points or polygons.")
        chosen = [layer for layer in layers if wanted is None or layer.casefold() == wanted.casefold()]
        if len(chosen) > 1:  # a GPX file has five, most of them empty
            filled = [each for each in chosen if len(pyogrio.raw.read(path, layer=each, max_features=1)[2])]
            chosen = filled or chosen[:1]
        if not chosen or (len(chosen) > 1 and path.suffix.lower() not in _KML):
            found = "several layers" if wanted is None else f"no layer {wanted!r} with geometry"
            raise LabelError(f"{path} has {found}. {cure}: {', '.join(layers)}.")
        for layer in chosen:
            read = partial(pyogrio.raw.read, path, layer=layer, force_2d=True)
            meta, _, geometries, fields = read()
            # A shapefile that states no encoding gets this. Latin-1 with accents is hardly ever UTF-8.
            if meta["encoding"] == "ISO-8859-1":
                with suppress(UnicodeDecodeError):
                    meta, _, geometries, fields = read(encoding="UTF-8")
            own_columns = {key: values.tolist() for key, values in zip(meta["fields"], fields, strict=True)}
            parts.append(
                (geometries, own_columns | ({"folder": [layer] * len(geometries)} if chosen[1:] else {}))
            )
        on_earth = shapely.from_wkb(np.concatenate([each for each, _ in parts]), on_invalid="ignore")
    except UnicodeDecodeError as error:
        cure = "Save it as UTF-8"
        if path.suffix.lower() in (".shp", ".zip"):
            cure = f"Write its true encoding, such as ISO-8859-1 or 1252, in {path.stem}.cpg"
        raise FileFormatError(f"The text in {path} is not {error.encoding.upper()}. {cure}.") from error
    except (DataSourceError, DataLayerError, NotImplementedError) as error:
        raise FileFormatError(
            f"Cannot read {path} as points or polygons: {str(error).split('; It might')[0].rstrip('.')}. "
            "Check that it is whole; a shapefile needs its .shx and .dbf."
        ) from error
    columns = {
        key: [cell for each, cells in parts for cell in cells.get(key, [None] * len(each))]
        for key in dict.fromkeys(key for _, cells in parts for key in cells)
    }
    if path.suffix.lower() in _PADDED:
        columns = {
            k: cells
            for k, cells in columns.items()
            if k.lower() not in _KML_STYLES and any(map(class_value, cells))
        }
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    return path, Shapes(on_earth, crs, _numbered_pixels(on_earth, columns)), columns, chosen[0]


def _numbered_pixels(geometries: NDArray, columns: Columns) -> NDArray | None:
    """Points that also carry their row and column can be placed on a scene without georeferencing."""
    by_heading = {heading(name): [class_value(cell) for cell in cells] for name, cells in columns.items()}
    across, down = by_heading.get("column", [None]), by_heading.get("row", [None])
    if (shapely.get_dimensions(geometries) > 0).any() or not all(isinstance(n, int) for n in across + down):
        return None
    return shapely.points(np.array([across, down], dtype=float).T + 0.5)


def _embedded_style(path: Path, layer: str) -> str | None:
    if "layer_styles" not in pyogrio.list_layers(path)[:, 0]:
        return None
    meta, _, _, fields = pyogrio.raw.read(path, layer="layer_styles")
    styles = dict(zip(meta["fields"], fields, strict=True))
    return dict(zip(styles.get("f_table_name", ()), styles.get("styleQML", ()), strict=False)).get(layer)


def _table_shapes(table: CsvTable) -> Shapes:
    def pair(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, str] | None:
        across, down = table.find(first), table.find(second)
        return (across, down) if across and down and any(table.columns[across]) else None

    def coordinates(names: tuple[str, str]) -> NDArray:
        return np.column_stack([table.numbers(name) for name in names])

    def check(names: tuple[str, str], wrong: NDArray, fault: str, cure: str) -> None:
        for row, axis in np.argwhere(wrong)[:1]:
            raise table.error(row, names[axis], fault, cure)

    in_pixels = None
    if names := pair(_COLUMN, _ROW):
        check(names, coordinates(names) % 1 != 0, "not a whole number", "Count rows and columns from 0")
        in_pixels = shapely.points(coordinates(names) + 0.5)
    if (names := pair(_X, _Y)) and (table.find(["crs"]) or not pair(_LONGITUDE, _LATITUDE)):
        return Shapes(shapely.points(coordinates(names)), _table_crs(table), in_pixels, in_scenes_crs=True)
    if names := pair(_LONGITUDE, _LATITUDE):
        cure = "Write decimal degrees, and check that the columns are not swapped"
        check(names, np.abs(coordinates(names)) > [360, 90], "which is nowhere on Earth", cure)
        return Shapes(shapely.points(coordinates(names)), WGS84, in_pixels)
    if in_pixels is None:
        raise LabelError(f"{table.path} has no coordinates below its header. Add a row for each label.")
    if (scenes := table.find(("scene", "image", "tile"))) and len(set(table.columns[scenes])) > 1:
        raise LabelError(
            f"{table.path} has rows and columns of more than one {scenes}, and each would label them all. "
            "Give a file for each scene."
        )
    return Shapes(None, None, in_pixels)


def _table_crs(table: CsvTable) -> CRS | None:
    cells = table.columns.get("crs", [])
    stated = [row for row, cell in enumerate(cells) if cell]
    for row in stated:
        if cells[row].casefold() != cells[stated[0]].casefold():
            raise table.error(row, "crs", "unlike the rows above", "Use one projection in a file")
    if not stated:
        return None
    if (crs := parse_crs(cells[stated[0]])) is None:
        raise table.error(stated[0], "crs", "which is no known projection", "Write one like EPSG:32633")
    return crs
