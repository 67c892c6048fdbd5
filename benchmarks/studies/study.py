"""A study is a set of cells, each computed once and kept, and a section of the page written from them."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.studies.section import Section
from orbayes.shared.files import write_whole

Results = Mapping[Any, Any]

# A process has one torch generator, so cells on a Dask worker's threads would draw each other's numbers.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Scale:
    """The full studies, or a quick form that only shows that they run."""

    quick: bool = False
    dermamnist: Path | None = None
    folds: int = 5

    def choose(self, full: Any, quick: Any) -> Any:
        return quick if self.quick else full


class Cell:
    """One call, `function(cache, *arguments)`, whose result is JSON.

    It is known by its arguments, so a changed setting is computed again and nothing else is.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.name = f"{function.__name__}-{digest(arguments)}"

    def path(self, cache: Path) -> Path:
        return cache / f"{self.name}.json"

    def compute(self, cache: Path) -> None:
        with _ONE_AT_A_TIME:
            start = time.process_time()
            record = {"result": self.function(cache, *self.arguments), "seconds": time.process_time() - start}
        write_whole(self.path(cache), json.dumps(record).encode(), overwrite=True)

    def record(self, cache: Path) -> dict[str, Any]:
        return json.loads(self.path(cache).read_text())


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    cells: Callable[[Scale], Mapping[Hashable, Cell]]
    write: Callable[[Section, Results], None]


def digest(settings: object) -> str:
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
