"""Bayesian networks: their parts (`modules`), and the stages that fit, query and compress them.

The names are imported on first use, so that reading a recipe's choices does not load torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Design": "choices",
    "Schedule": "choices",
    "Examples": "fitting",
    "fit": "fitting",
    "build": "designs",
    "teach": "designs",
    "Network": "modules.network",
    "estimate": "prediction",
    "predict": "prediction",
    "prune": "pruning",
    "prune_by_threshold": "pruning",
    "prune_to_tolerance": "pruning",
    "distil": "compression",
    "sparsify": "compression",
    "variational_dropout": "compression",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
