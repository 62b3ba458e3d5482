"""Which few brain measures predict an outcome, how well, and whether that is real."""

from pkgutil import resolve_name
from typing import Any

__version__ = "0.4.0"

_HOMES = {
    home.partition(":")[2]: home
    for home in (
        *resolve_name("bidsfibe.selection:METHODS").values(),
        "bidsfibe.workflows.python_result:Evaluation",
        "bidsfibe.workflows.evaluate:evaluate",
        "bidsfibe.saved_model.model:TrainedModel",
    )
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_HOMES[name])


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
