"""Which few brain measures predict an outcome, how well, and whether that is real."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"
__all__ = ["FIBE", "FVS", "Boruta", "TrainedModel", "evaluate"]

_HOMES = {
    "FIBE": "selection.fibe",
    "FVS": "selection.fvs",
    "Boruta": "selection.boruta",
    "TrainedModel": "evaluation.model",
    "evaluate": "evaluation.api",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
