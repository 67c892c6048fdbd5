"""From TOML, and any preset under it, to a checked scenario."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from orbayes.ground.toml_values import validated
from orbayes.hil.scenario.setup import Setup
from orbayes.hil.scenario.timeline import FORMAT_VERSION, Scenario
from orbayes.shared.errors import NewerFormatError, OrbayesError
from orbayes.shared.presets import find_preset
from orbayes.shared.toml_files import read_toml

_MERGED_TABLES = ("computer", "flight", "link")

S = TypeVar("S", bound=Setup)


def read_scenario(
    path: str | PathLike[str], *, target: str | None = None, key: str | PathLike[str] | None = None
) -> Scenario:
    """Read and check a scenario.

    Parameters
    ----------
    path, target, key
        The TOML file, and a target and a signing key's path in place of the file's own.

    Raises
    ------
    OrbayesError
        If it cannot be read, has an unknown key or a wrong value, or is of a later format.
    """
    path = Path(path)
    settings = {"name": path.stem, **_read_toml(path, "scenario"), **target_settings(target, key)}
    return validate(Scenario, settings, path.parent, str(path))


def target_settings(target: str | None, key: str | PathLike[str] | None) -> dict[str, Any]:
    """Settings that name a target from the command line, where paths start from the current folder."""
    if target and target.startswith("qemu:") and target != "qemu:":
        target = f"qemu:{Path(target.removeprefix('qemu:')).absolute()}"
    given = {"target": target, "key": key and Path(key).absolute()}
    return {name: value for name, value in given.items() if value is not None}


def validate(kind: type[S], settings: Mapping[str, Any], folder: Path, source: str) -> S:
    """Check settings whose relative paths start from `folder`. `source` is their name in messages."""
    settings = _over_preset(settings, folder)
    if isinstance(target := settings.get("target"), str) and target.startswith("qemu:") and target != "qemu:":
        settings["target"] = f"qemu:{folder / target.removeprefix('qemu:')}"
    return validated(kind, settings, f"{source} cannot be run", folder=folder)


def _read_toml(path: Path, kind: str) -> dict[str, Any]:
    settings = read_toml(path, kind)
    if isinstance(version := settings.get("version"), int) and version > FORMAT_VERSION:
        raise NewerFormatError(path, kind, version, FORMAT_VERSION)
    for one in (
        settings["expect"] if version in (None, 1) and isinstance(settings.get("expect"), list) else ()
    ):
        if isinstance(one, dict):  # the event had another name in version 1
            one |= {key: "capture-held" for key in ("event", "no_event") if one.get(key) == "capture-refused"}
    return settings


def _over_preset(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    if not isinstance(name := settings.get("preset"), str):
        return dict(settings)
    path = find_preset(name, folder)
    preset = _read_toml(path, "preset")
    preset.pop("version", None)
    if stray := preset.keys() - {*_MERGED_TABLES, "passes", "assumed"}:
        raise OrbayesError(
            f"The preset {path} has {min(stray)}. It takes computer, flight, link, passes and assumed."
        )
    assumed = validate(Setup, preset, path.parent, str(path)).assumed

    merged = {**preset, **settings}
    given = set(settings)
    for table in _MERGED_TABLES:
        if isinstance(own := settings.get(table, {}), Mapping):
            merged[table] = {**preset.get(table, {}), **own}
            given |= {f"{table}.{key}" for key in own}
    if isinstance(own := settings.get("assumed", []), list):
        merged["assumed"] = [*(figure for figure in assumed if figure not in given), *own]
    return merged
