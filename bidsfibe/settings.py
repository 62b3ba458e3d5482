"""Everything that a run can be told. None leaves the choice to the data or to the method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIG_FORMAT = 1  # of config.toml


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Take None, one value or several."""
    if values is None:
        return ()
    return tuple(values) if isinstance(values, list | tuple | set) else (values,)


@dataclass(frozen=True, kw_only=True)
class Question:
    """What is asked of each target, in names alone. `data.assemble` turns it into data."""

    task: str | None = None
    positive_class: tuple[Any, ...] = ()
    event: str | None = None
    competing: tuple[Any, ...] = ()
    entry: str | None = None
    horizon: float | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    clinical: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    train_on: tuple[str, ...] = ()
    contrast: str | None = None
    change: tuple[str, ...] = ()  # two sessions
    change_of: str = "outcome"
    confounds: tuple[str, ...] = ()
    site: str | None = None
    harmonize: bool = True
    adapt_on: tuple[str, ...] = ()
    groups: str | None = None
    folds: Any = 5  # a number, "site", or from Python a splitter


@dataclass(frozen=True)
class Settings(Question):
    """The command's question, and where its files are and how it is answered."""

    bids_dir: Path
    output_dir: Path
    level: str = "group"

    participant_label: tuple[str, ...] = ()  # without "sub-"
    session_label: tuple[str, ...] = ()  # without "ses-"
    derivatives: tuple[Path, ...] = ()
    atlas: tuple[str, ...] = ()
    atlas_space: str | None = None
    bids_filter_file: Path | None = None

    features_table: tuple[Path, ...] = ()
    phenotype: tuple[Path, ...] = ()
    id_column: str | None = None
    session_column: str | None = None
    columns: Path | None = None
    check: bool = False

    target: tuple[str, ...] = ()
    compare: tuple[str, ...] = ()  # NAME=GLOB

    method: tuple[str, ...] = ("fibe", "fvs", "bayes")
    model: tuple[str, ...] = ()
    metric: str | None = None
    cv: int | None = None
    max_features: int | None = None
    patience: int | None = None
    stop: str | None = None
    max_iter: int | None = None
    tolerance: float | None = None
    alpha: float | None = None
    voting: str | None = None
    step: str | None = None
    exhaustive: bool = False
    average: bool = True
    curve: bool = True
    tune: bool = True
    standardize: bool = True
    balance: bool = False
    prescreen: str | None = None
    prescreen_size: int = 1000

    repeats: int = 1
    holdout: float | None = None
    permutations: int | str = "auto"
    seed: int = 0
    published_protocol: bool = False

    name: str = "main"
    apply: Path | None = None
    all_figures: bool = False
    nprocs: int = 1
    work_dir: Path | None = None
    scheduler: str | None = None

    @property
    def scratch(self) -> Path:
        """The work folder: hidden in the output folder, unless one is given."""
        return self.work_dir or self.output_dir / ".work"
