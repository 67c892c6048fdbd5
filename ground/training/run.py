"""The run folder, and the draft in which one is made."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orbayes.ground.training.recipe import Recipe
from orbayes.shared.errors import FileFormatError, NewerFormatError, OrbayesError, OutputExistsError
from orbayes.shared.files import check_not_inputs, read_at_most, write_whole

RUN_VERSION = 3
METRICS = "metrics.json"
_DRAFT = ".unfinished"
_MAX_METRICS_BYTES = 2**26
# The metrics come last: a folder that has them is a whole run.
_FILES = (
    *("teacher.safetensors", "sparse.safetensors", "sparse.orb", "sparse.onnx"),
    *("student.orb", "student.onnx", "report.html", METRICS),
)


@dataclass(frozen=True)
class Run:
    """A folder that `train` or `update` finished, and the content of its ``metrics.json``."""

    folder: Path
    metrics: Mapping[str, Any]

    @classmethod
    def open(cls, folder: Path | str) -> "Run":
        path = Path(folder, METRICS)
        if not path.is_file():
            unfinished = Path(folder, _DRAFT).is_dir()
            cure = "Repeat its command to finish it." if unfinished else "Name a folder that train wrote."
            raise OrbayesError(f"{folder} is not a finished run: it has no {METRICS}. {cure}")
        try:
            metrics = json.loads(read_at_most(path, _MAX_METRICS_BYTES, "run's metrics"))
            if metrics["version"] > RUN_VERSION:
                raise NewerFormatError(path, "run", metrics["version"], RUN_VERSION)
        except (KeyError, TypeError, ValueError) as error:
            raise FileFormatError(f"{path} is damaged, or Orbayes did not write it. Train again.") from error
        return cls(Path(folder), metrics)

    @property
    def sparse(self) -> Path:
        """The sparse model's image."""
        return self.folder / "sparse.orb"

    @property
    def student(self) -> Path:
        """The dense student's image. An update has none."""
        return self.folder / "student.orb"

    @property
    def lineage(self) -> tuple[str, ...]:
        """The ids of this run's models and of those that it was updated from. They share one projection.

        :meta private:
        """
        own = (model["id"] for model in self.metrics["models"].values())
        return (*own, *self.metrics.get("update", {}).get("ancestors", ()))

    @property
    def recipe(self) -> Recipe:
        return Recipe().changed(**self.metrics["recipe"])


def check_run_writable(out: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a folder whose files must be kept."""
    if out.exists() and not out.is_dir():
        raise OrbayesError(f"{out} is a file. Name a folder for the run.")
    check_not_inputs([out / name for name in (*_FILES, _DRAFT)], inputs)
    guarded = (METRICS,) if (out / _DRAFT).is_dir() else _FILES
    if not overwrite and any((out / name).exists() for name in guarded):
        raise OutputExistsError(
            f"{out} already exists. Choose another name, or pass --overwrite to replace it."
        )


@contextmanager
def draft_of(
    out: Path, fingerprint: str | None, *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a hidden folder, whose run files replace those of `out` if the block succeeds.

    Otherwise it stays if it has content and a `fingerprint`, and the next draft with the same finds it.
    """
    check_run_writable(out, overwrite=overwrite, inputs=inputs)
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    draft = out / _DRAFT / (fingerprint or "once")
    with _locked(out):
        for stale in (out / _DRAFT).glob("*"):
            if stale != draft:
                shutil.rmtree(stale)
        draft.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        except BaseException:
            if fingerprint is None or not any(draft.iterdir()):
                shutil.rmtree(out / _DRAFT)
                if not existed and not any(out.iterdir()):
                    out.rmdir()
            raise
        for name in reversed(_FILES):
            (out / name).unlink(missing_ok=True)
        for name in _FILES:
            if (draft / name).exists():
                (draft / name).replace(out / name)
        shutil.rmtree(out / _DRAFT)


def write_metrics(draft: Path, recipe: Recipe, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Write `metrics` with the recipe and the versions that gave them, and return the whole record."""
    packages = ("orbayes", "torch", "numpy", "scipy", "scikit-learn", "onnx", "onnxruntime")
    record = {
        "kind": "run",
        "version": RUN_VERSION,
        **metrics,
        "recipe": recipe.model_dump(mode="json"),
        "versions": {package: version(package) for package in packages},
    }
    write_whole(draft / METRICS, json.dumps(record, indent=2, allow_nan=False).encode(), overwrite=True)
    return record


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise OrbayesError(f"Another run is writing {folder}. Wait, or choose another name.") from error
        yield
    finally:
        os.close(descriptor)
