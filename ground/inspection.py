"""What a file is, told by its content: as facts for programs and as text for people."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import isfinite, prod
from pathlib import Path
from typing import Any

from orbayes.flight import Model, Product, read_product, read_raw
from orbayes.flight.core.model import MODEL_MAGIC
from orbayes.flight.core.product import PRODUCT_MAGIC
from orbayes.flight.core.raw import RAW_SUFFIX
from orbayes.ground.maps.products import find_products
from orbayes.ground.report.page import Table
from orbayes.ground.report.tables import (
    SWATH,
    as_text,
    layer_table,
    model_facts,
    percent,
    plain,
    share_table,
)
from orbayes.ground.scenes.wavelengths import describe_bands, name_bands
from orbayes.ground.station.describing import Described, describe_file
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass
from orbayes.shared.formats.keys import load_keyring
from orbayes.shared.units import format_size

_RASTER_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x93NUM")


def describe(path: Path, trust: Sequence[Path] = ()) -> Described:
    """Facts, always with a ``kind``, and text about any file or run folder that Orbayes wrote.

    The signatures in a satellite image or upload are checked against the public keys in `trust`, if any.
    """
    if not path.exists():
        raise OrbayesError(f"There is no file {path}. Check the path.")
    if described := describe_file(path, load_keyring(trust) if trust else None):
        return described
    if trust:
        raise OrbayesError(
            f"{path} is not a satellite image or an upload, so it is unsigned. Leave out --trust."
        )
    if path.is_dir() and not (path / "metrics.json").exists() and (products := find_products([path])):
        return _describe_products(path, products)
    if path.is_dir() or path.name == "metrics.json":
        return describe_run(path if path.is_dir() else path.parent)
    if path.suffix.lower() == RAW_SUFFIX:
        raw = read_raw(path)
        for _ in () if raw.version else raw.rows():  # a bare stream has no checksum
            pass
        return describe_raw(path)
    with path.open("rb") as file:
        start = file.read(9)
    suffix = path.suffix.lower()
    # Where the first bytes are wrong, the suffix picks the reader that can say what is wrong with them.
    if start.startswith(PRODUCT_MAGIC) or (suffix == ".orbp" and not start.startswith(MODEL_MAGIC)):
        return describe_product(read_product(path))
    if start.startswith(MODEL_MAGIC) or suffix == ".orb":
        return describe_model(Model.load(path))
    if start.startswith(_RASTER_MAGIC):
        return _describe_raster(path)
    if suffix == ".safetensors":
        return _describe_checkpoint(path)
    if suffix == ".onnx":
        return _describe_onnx(path)
    raise OrbayesError(
        f"{path} is {'of no kind that inspect knows, or its start is damaged' if start else 'empty'}. "
        "Name a model image, product, raw data, map, satellite image, upload, key, checkpoint, "
        "ONNX network or run folder."
    )


def describe_product(product: Product, hectares: dict[int, float] | None = None) -> Described:
    counts = [int(count) for count in product.counts]
    rows, columns = product.shape
    is_placed = bool(hectares or product.places or re.search(b"map info|geo points", product.georeferencing))
    facts = {
        "kind": "product",
        "model": product.model_id,
        "rows": rows,
        "columns": columns,
        "pixels": rows * columns,
        "unknown_pixels": int(product.unknown_count),
        "no_data_pixels": int(product.no_data_count),
        "classes": _counted(product.classes, counts),
        "findings": asdict(product.findings),
        "map_scale": product.map_scale or None,
        "has_confidence": "confidence" in product.section_bytes,
        "has_novelty": "novelty" in product.section_bytes,
        "spectra": 0 if product.spectra is None else len(product.spectra.rows),
        "georeferenced": is_placed,
        "hectares": hectares,
        "patches": [asdict(patch) for patch in product.patches],
        "time": product.time,
        "target": product.target,
        "section_bytes": dict(product.section_bytes),
    }
    scales = {0: "none", 1: "exact"}
    lines = {
        "Size": f"{rows:,} x {columns:,} pixels, {'' if is_placed else 'not '}georeferenced",
        "Time": product.time,
        "Target": product.target,
        "Capture": str(product.findings),
        "Map": scales.get(product.map_scale, f"in blocks of {product.map_scale} x {product.map_scale}"),
        "Spectra": str(facts["spectra"]),
        "Sections": ", ".join(f"{name} {format_size(size)}" for name, size in product.section_bytes.items()),
    }
    shares = share_table(product.classes, counts, product.unknown_count, product.no_data_count, hectares)
    return facts, _text(f"Downlink product of model {product.model_id}", lines, shares)


def _describe_products(folder: Path, paths: Mapping[str, Path]) -> Described:
    products, damaged, rows = {}, {}, []
    for name, path in paths.items():
        try:
            products[name] = facts = describe_product(read_product(path))[0]
        except OrbayesError as error:
            damaged[name] = str(error)
            continue
        unknown = percent(facts["unknown_pixels"] / max(facts["pixels"] - facts["no_data_pixels"], 1))
        rows.append((name, facts["time"] or "-", facts["model"], format_size(path.stat().st_size), unknown))
    table = as_text(Table(("Product", "Time", "Model", "Size", "Unknown"), rows))
    text = "\n".join(
        [f"Downlink products in {folder}: {len(rows):,}\n", table, *map(plain, damaged.values())]
    )
    return {"kind": "products", "products": products, "damaged": damaged}, text


def describe_raw(path: Path) -> Described:
    from orbayes.ground.scenes.formats.fetched import FetchedReader

    reader = FetchedReader(path)
    raw, wavelengths = reader.raw, [band.wavelength for band in reader.bands]
    (rows, columns, bands), (top, left) = raw.shape, raw.origin
    facts = {
        "kind": "raw",
        "capture": raw.capture,
        "time": raw.time,
        "target": raw.target,
        "rows": rows,
        "columns": columns,
        "bands": bands,
        "first_row": top,
        "first_column": left,
        "capture_bands": [band + 1 for band in raw.bands],
        "wavelengths": wavelengths if any(wavelengths) else None,
        "dtype": raw.dtype.name,
        "error": raw.error,
        "nodata": raw.nodata,
        "georeferenced": reader.grid.is_placed,
        "bytes": raw.bytes,
    }
    lines = {
        "Size": f"{reader.grid}; {describe_bands(reader.bands)} of {raw.dtype}",
        "Part": f"rows [{top}, {top + rows}], columns [{left}, {left + columns}], {name_bands(raw.bands)}",
        "Time": raw.time,
        "Target": raw.target,
        "Error": f"at most {raw.error:g} in a sample" if raw.error else "none (lossless)",
        "No-data": "none" if raw.nodata is None else f"{raw.nodata:g}",
        "File": f"{format_size(raw.bytes)}, {8 * raw.bytes / prod(raw.shape):.2f} bits a sample",
    }
    source = plain(f" from {raw.capture}") if raw.capture else ""
    title = f"Raw data{source} as CCSDS 123" if raw.version else "A bare CCSDS 123 stream"
    return facts, _text(title, lines)


def describe_model(model: Model) -> Described:
    description, smoothing = model.description, model.smoothing
    wavelengths = [band.wavelength for band in description.bands]
    unused = [number for number, band in enumerate(description.bands, 1) if not band.used]
    facts = {
        "kind": "model",
        "id": model.id,
        "bytes": len(model.image),
        "weights": model.weights,
        "density": model.density,
        "layer_widths": list(model.layer_widths),
        "layers": [layer.as_json() for layer in model.layers],
        "context_radii": list(model.context_radii),
        "smoothing": asdict(smoothing),
        "has_novelty": model.has_novelty,
        "least_arena_bytes": model.memory_needed(SWATH)[0],
        "bands": len(description.bands),
        "unused_bands": unused,
        "wavelengths": wavelengths if any(wavelengths) else None,
        "nodata": description.nodata if description.nodata is None or isfinite(description.nodata) else None,
        "classes": [asdict(entry) for entry in description.classes],
    }
    rows = [(entry, str(entry.id), entry.colour) for entry in description.classes]
    title = f"Model image {model.id}: checksum and self-test passed"
    layers = [layer_table(model)] if model.layers else []
    return facts, _text(title, model_facts(model), *layers, Table(("Class", "Id", "Colour"), rows))


def _describe_raster(path: Path) -> Described:
    from orbayes.ground.maps.areas import Extent
    from orbayes.ground.maps.reading import open_layer, open_map, read_labels

    layer = open_layer(path)
    record, grid = layer.record, layer.grid
    facts: dict[str, Any] = {
        "kind": record.kind if record else "raster",
        "model": record and record.model,
        "rows": grid.rows,
        "columns": grid.columns,
        "bands": layer.bands,
        "dtype": layer.dtype.name,
        "crs": grid.crs.to_string() if grid.crs else None,
    }
    lines = {
        "Size": f"{grid.rows:,} x {grid.columns:,} x {layer.bands}, {layer.dtype}",
        "Projection": facts["crs"] or "none",
    }
    if record is None:
        return facts, _text("A raster that Orbayes did not write", lines)
    title = f"{record.kind.capitalize()} by model {record.model}"
    if record.kind != "map":
        for _ in layer.strips():  # a copy that was cut short still has its record
            pass
        return facts | {"classes": [asdict(entry) for entry in record.classes]}, _text(title, lines)
    extent, labels_by_id = Extent(len(record.classes)), {c.id: k for k, c in enumerate(record.classes)}
    extent.add_map(read_labels(open_map(path), labels_by_id))
    *counts, unknown = extent.pixels.tolist()
    no_data = grid.rows * grid.columns - sum(counts) - unknown
    facts |= {"nodata": record.nodata, "unknown": record.unknown, "classes": _counted(record.classes, counts)}
    facts |= {"unknown_pixels": unknown, "no_data_pixels": no_data}
    lines |= {"No-data": str(record.nodata), "Unknown": unknown and str(record.unknown)}
    return facts, _text(title, lines, share_table(record.classes, counts, unknown, no_data))


def describe_run(folder: Path) -> Described:
    from orbayes.ground.training.run import Run

    metrics = Run.open(folder).metrics
    lines, faults = {"Method": metrics["recipe"]["method"]}, []
    if update := metrics.get("update"):
        lines["Update"] = f"of model {update['base']}, with {update['pixels']:,} labelled pixels"
    else:
        lines["Validation"] = metrics["validation"]["method"]
    for name, model in metrics["models"].items():
        line = f"{model['id']}, {model['weights']:,} weights, {format_size(model['bytes'])}"
        if scores := model.get("after_smoothing"):
            line += f", {percent(scores['accuracy'])} right of {scores['pixels']:,} validation pixels"
        lines[f"{name}.orb"] = line
        faults += [plain(f"Fault of {name}.orb: {fault}") for fault in model.get("faults", ())]
    return dict(metrics), "\n".join([_text(f"Training run {folder}", lines), *faults])


def _describe_checkpoint(path: Path) -> Described:
    from orbayes.ground.training.checkpoints import Checkpoint

    checkpoint = Checkpoint.read(path)
    description = checkpoint.facts.get("description", {})
    facts = {
        "kind": "checkpoint",
        "version": checkpoint.version,
        "role": checkpoint.role,
        "parameters": sum(values.size for values in checkpoint.groups.get("network", {}).values()),
        "bands": len(description.get("bands", ())),
        "classes": description.get("classes", []),
        "recipe": checkpoint.facts.get("recipe"),
    }
    lines = {name.capitalize(): facts[name] for name in ("role", "parameters", "bands")}
    lines["Classes"] = ", ".join(entry["name"] for entry in facts["classes"])
    return facts, _text(f"Checkpoint {path}", lines)


def _describe_onnx(path: Path) -> Described:
    from orbayes.ground.model.onnx_import.graph import load_onnx

    graph = load_onnx(path).graph

    def shapes(values: Any) -> dict[str, list[int | str]]:
        return {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}

    inputs, outputs = shapes(graph.input), shapes(graph.output)
    operators = sorted({node.op_type for node in graph.node})
    facts = {"kind": "onnx", "inputs": inputs, "outputs": outputs, "operators": operators}
    lines = {name: " x ".join(map(str, shape)) or "-" for name, shape in (inputs | outputs).items()}
    return facts, _text(f"ONNX network {path}", lines | {"Operators": ", ".join(operators)})


def _counted(classes: Sequence[LandClass], counts: Sequence[int]) -> list[dict[str, Any]]:
    return [asdict(entry) | {"pixels": count} for entry, count in zip(classes, counts, strict=True)]


def _text(title: str, lines: Mapping[str, object], *tables: Table) -> str:
    """Lines that have nothing to say are left out."""
    width = max(map(len, lines))
    listed = (plain(f"  {name:{width}}  {value}") for name, value in lines.items() if value)
    return "\n\n".join(["\n".join([title, *listed]), *map(as_text, tables)])
