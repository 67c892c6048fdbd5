"""Checkpoints: arrays in a safetensors file, with what they mean as JSON in its metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orbayes.shared.errors import FileFormatError, NewerFormatError, OrbayesError
from orbayes.shared.files import write_whole

CHECKPOINT_VERSION = 3

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Checkpoint:
    """Named groups of arrays, stored as ``group/name``."""

    role: str
    groups: Mapping[str, Arrays]
    facts: Mapping[str, Any]
    version: int = CHECKPOINT_VERSION

    def write(self, path: Path) -> None:
        arrays = {
            f"{group}/{name}": np.array(values, order="C")
            for group, members in self.groups.items()
            for name, values in members.items()
        }
        header = {"version": self.version, "role": self.role, **self.facts}
        write_whole(path, save(arrays, {"orbayes": json.dumps(header)}), overwrite=True)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, NDArray[Any]]] = {}
        try:
            with safe_open(path, "numpy") as file:
                facts = json.loads(file.metadata()["orbayes"])
                if (version := facts.pop("version")) > CHECKPOINT_VERSION:
                    raise NewerFormatError(path, "checkpoint", version, CHECKPOINT_VERSION)
                for key in file.keys():  # noqa: SIM118 (not a dictionary)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
            return cls(facts.pop("role"), groups, facts, version)
        except OSError as error:
            raise OrbayesError(f"Cannot read the checkpoint {path}. Check the path.") from error
        except (SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise FileFormatError(
                f"{path} is damaged, or is not an Orbayes checkpoint. Restore it, or train again."
            ) from error
