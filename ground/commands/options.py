"""The options with which every command reads scenes and labels."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from orbayes.ground.scenes.options import LabelOptions, Merges, SceneOptions
from orbayes.shared.cli.options import OUTPUT, PATH

Command = Callable[..., Any]


def _gathered(keyword: str, record: type, options: dict[str, Command]) -> Callable[[Command], Command]:
    """A decorator that adds `options` and passes their values on as one `record`, under `keyword`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(*arguments: Any, **values: Any) -> Any:
            chosen = record(**{name: values.pop(f"{keyword}_{name}") for name in options})
            return command(*arguments, **values, **{keyword: chosen})

        for name, option in reversed(options.items()):
            option(f"{keyword}_{name}")(gather)
        return gather

    return decorate


def _option(flag: str, help: str, **settings: Any) -> Command:
    return lambda name: click.option(flag, name, help=help, **settings)


def _parse_merges(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Merges | None:
    merges: dict[str, list[str]] = {}
    for text in texts:
        name, _, members = text.partition("=")
        if not name.strip() or not members.strip():
            raise click.BadParameter(f"{text!r} is not NAME=CLASS,CLASS, such as vegetation=grass,tree.")
        merges.setdefault(name.strip(), []).extend(members.split(","))
    return merges or None


def _parse_numbers(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else tuple(float(part) for part in text.strip(", ").split(","))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 3,8,9.") from error


def _one_or_several(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> Any:
    return names[0] if len(names) == 1 else names or None


scene_options = _gathered(
    "scene_options",
    SceneOptions,
    {
        "stack": _option("--stack", "Join the files as the bands of one scene.", is_flag=True),
        "bands": _option("--bands", "Bands by number from 1 or by wavelength: 1-50,60 or 450-900nm."),
        "variable": _option(
            "--variable",
            "The array to take from a MATLAB, HDF5, netCDF or .npz file. Repeat to join several as bands.",
            multiple=True,
            callback=_one_or_several,
        ),
        "indices": _option(
            "--index", "A date in a series, from 0. Repeat for more.", type=int, multiple=True
        ),
        "band_axis": _option(
            "--band-axis", "The axis of an array that holds the bands, if not 2.", type=click.IntRange(0, 2)
        ),
        "masks": _option(
            "--mask", "Leave out where this raster is not 0, or these polygons.", type=PATH, multiple=True
        ),
        "mask_values": _option(
            "--mask-values",
            "Leave out only where the mask has one of these values.",
            metavar="3,8,9",
            callback=_parse_numbers,
        ),
        "mask_band": _option(
            "--mask-band", "The band of a mask that has several, from 1.", metavar="N", type=click.IntRange(1)
        ),
        "nodata": _option("--nodata", "The stored value of no-data, in place of the file's.", type=float),
        "scale": _option(
            "--scale",
            "Stored values times this are physical ones, in place of the file's scale.",
            type=click.FloatRange(1e-30, 1e30),
        ),
        "offset": _option(
            "--offset", "Added after --scale to give physical values, in place of the file's.", type=float
        ),
        "sensor": _option(
            "--sensor", "Resample to a camera: a CSV of wavelength, width, gain and offset.", type=PATH
        ),
    },
)

label_options = _gathered(
    "label_options",
    LabelOptions,
    {
        "field": _option("--field", "The attribute or column that holds the class."),
        "layer": _option("--layer", "The layer to take from the vector files that have it."),
        "variable": _option("--label-variable", "The array of labels in a file that holds several."),
        "all_touched": _option("--all-touched", "Label every pixel that a polygon touches.", is_flag=True),
        "unlabelled": _option(
            "--unlabelled",
            "The value that means no label. [default: the file's no-data, or 0 if it is no named class]",
            type=int,
        ),
        "merge": _option(
            "--merge",
            "Treat classes as one; none=CLASS drops a class. Repeat for more.",
            metavar="NAME=CLASS,...",
            multiple=True,
            callback=_parse_merges,
        ),
    },
)


crs_option = click.option(
    "--crs", metavar="EPSG:CODE|auto", help="Project the map and its layers. auto chooses a UTM zone."
)
polygons_option = click.option(
    "--polygons", type=OUTPUT, metavar="FILE.gpkg", help="Also write the outlines of the map's classes."
)


key_option = click.option("--key", required=True, type=PATH, metavar="NAME.key", help="The secret key.")
upload_option = click.option(
    "--out", required=True, type=OUTPUT, metavar="UPLOAD", help="The file for `orbayes contact --send`."
)
