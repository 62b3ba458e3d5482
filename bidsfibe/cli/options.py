"""Every option, once: the parser, config files, the Boutiques descriptor and the docs read this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bidsfibe.cli import values
from bidsfibe.cli.values import OneOf, Real, Whole
from bidsfibe.models.catalogue import METRIC_NAMES, MODEL_NAMES
from bidsfibe.selection import METHODS
from bidsfibe.settings import Settings

LEVELS = ("participant", "group")
VOTING = (
    *("weighted", "weighted-strict", "strict", "loose", "union", "conditional"),
    *("two-stage-union", "two-stage-weighted", "best-fold"),
)


@dataclass(frozen=True)
class Option:
    name: str  # a field of Settings
    metavar: str | None  # None for a switch
    help: str
    parse: Callable[[str], Any] = values.name
    aliases: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def default(self) -> Any:
        return getattr(Settings, self.name)

    @property
    def many(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def description(self) -> str:
        """The help, with the choices and the default."""
        text = self.help
        if isinstance(self.parse, OneOf):
            text += f" Choices: {', '.join(self.parse.names)}."
        if self.metavar and self.default not in (None, ()) and "Default" not in text:
            text += f" Default: {' '.join(self.default) if self.many else self.default}."
        return text


def _participants(text: str) -> list[str]:
    listed = Path(text).read_text("utf-8-sig") if values.is_file(text) else text
    return values.labels("sub-", listed)


# fmt: off
GROUPS = {
    "Participants and images": (
        Option("participant_label", "LABEL",
               "Participants, with or without sub-, or a file that lists them. Default: all.",
               _participants, ("--subject-label",)),
        Option("session_label", "LABEL", "Sessions, with or without ses-. Default: all.",
               partial(values.labels, "ses-")),
        Option("derivatives", "PATH",
               "Folders of processed data. Default: those in BIDS_DIR/derivatives, or BIDS_DIR.",
               values.path, ("--fs-subjects-dir",)),
        Option("atlas", "NAME_OR_PATH",
               "Atlases by name, or label images. Default for FreeSurfer: desikan and aseg.",
               values.atlas),
        Option("atlas_space", "SPACE",
               "The template space of an atlas whose file name does not give it."),
        Option("bids_filter_file", "FILE", "JSON file of BIDS entities that inputs must match.",
               values.path),
    ),
    "Tables": (
        Option("features_table", "FILE", "Tables of measures, instead of or beside images.",
               values.path),
        Option("phenotype", "FILE", "Tables of outcomes and covariates.", values.path),
        Option("id_column", "COLUMN", "The column that identifies participants."),
        Option("session_column", "COLUMN", "The column that tells one person's visits apart."),
        Option("columns", "FILE", "A columns.tsv that says what columns are.", values.path),
        Option("check", None, "Read everything, fit nothing, and write columns.tsv."),
    ),
    "Question": (
        Option("target", "COLUMN",
               "Outcomes to predict. Default: whichever of age, sex, group and diagnosis exist."),
        Option("task", "TASK", "Overrides the task that a target's values suggest.",
               OneOf(("regression", "classification"))),
        Option("positive_class", "CLASS",
               "The positive one of two classes, or the values of --event that mean the event. "
               "Default: not the controls, else the rarer."),
        Option("event", "COLUMN",
               "Makes the target a time to event: COLUMN is 1 for the event, and 0 if censored."),
        Option("competing", "VALUE",
               "The values of --event that rule the event out, such as death before it, or none."),
        Option("entry", "COLUMN",
               "With --event, the time at which observation began, such as age at the scan, or 0."),
        Option("horizon", "TIME",
               "With --event, the time by which risk is predicted. Default: the median event's.",
               Real(lambda time: time > 0, "Give a time above 0, in the units of the target.")),
        Option("include", "GLOB", "Take only the features that match as candidates."),
        Option("exclude", "GLOB", "Leave out the features that match."),
        Option("clinical", "COLUMN", "Phenotype columns that compete with the brain measures."),
        Option("keep", "COLUMN", "Columns that are always in the model."),
        Option("compare", "NAME=GLOB",
               "Families of features, to score alone and by what each adds. A name may repeat. "
               "Default: grey matter and diffusion, or else the measures."),
    ),
    "Method": (
        Option("method", "METHOD", "Selection methods.", OneOf(tuple(METHODS))),
        Option("model", "MODEL",
               "Models or sets of them. Default: ridge (FIBE), linear (FVS), forest (Boruta).",
               OneOf(MODEL_NAMES)),
        Option("metric", "METRIC",
               "What a search optimises. Default: mae for FIBE, mse for FVS, brier for classes.",
               OneOf(METRIC_NAMES)),
        Option("cv", "N", "Inner folds, and FIBE's voting folds. Default: 5.", Whole(2)),
        Option("max_features", "N",
               "The longest list that a search builds. Default: 50 for FIBE, 100 for FVS.",
               Whole(1)),
        Option("patience", "N",
               "Additions without gain before a search stops. Default: 3 for FIBE, 1 for FVS.",
               Whole(1)),
        Option("stop", "RULE",
               "What FVS counts as a gain: more than the best of so many candidates gains by "
               "chance or, as in its paper, any, with a patience of 10. Default: chance.",
               OneOf(("chance", "paper"))),
        Option("max_iter", "N",
               "The most rounds of FIBE or, without it, of Boruta. Default: 3 and 100.", Whole(1)),
        Option("tolerance", "SHARE",
               "How far above its best loss FIBE goes on adding. Default: 0.05.",
               Real(lambda value: value >= 0, "Give a number of at least 0, such as 0.05.")),
        Option("alpha", "SHARE", "The significance level of Boruta's test. Default: 0.05.",
               Real(lambda value: 0 < value < 1, "Give a number between 0 and 1, such as 0.05.")),
        Option("voting", "RULE", "How FIBE merges its folds' lists. Default: weighted.",
               OneOf(VOTING)),
        Option("step", "STEP", "Which helpful change FIBE takes. Default: best.",
               OneOf(("best", "first"))),
        Option("exhaustive", None, "Score every candidate exactly, also where that is costly."),
        Option("average", None,
               "Predict by the mean of ridges on FIBE's voting folds' lists. Default: on."),
        Option("curve", None,
               "Let Bayes curve. Without it, Bayes is linear and has coefficients. Default: on."),
        Option("tune", None, "Tune the models on training rows. Default: on."),
        Option("standardize", None, "Standardise features on training rows. Default: on."),
        Option("balance", None, "Give the classes equal weight in training."),
        Option("prescreen", "SCREEN", "Narrow the candidates first, on training rows.",
               OneOf(("boruta", "laplacian", "univariate"))),
        Option("prescreen_size", "N", "The most candidates that a prescreen keeps.", Whole(1)),
    ),
    "Study design": (
        Option("where", "COND",
               'Keep the rows that meet all conditions, such as "age >= 18" or "site in A,B".'),
        Option("train_on", "COND",
               "Fit and score on these rows only, and give everyone a prediction and its gap."),
        Option("contrast", "COLUMN", "Compare the gap between its groups, or along its values."),
        Option("change", "SESSION",
               "Two sessions, FROM and TO: predict the target's change from the scan at FROM."),
        Option("change_of", "WHAT", "What --change subtracts.",
               OneOf(("outcome", "features", "both"))),
        Option("confounds", "COLUMN", "Covariates to remove from the features; tiv is head size."),
        Option("site", "COLUMN", "The scanning site. Scores are within sites."),
        Option("harmonize", None, "Centre the features within sites. Default: on."),
        Option("adapt_on", "CONDITION",
               "Estimate a new site's effect from its rows that meet these; they are not scored."),
        Option("groups", "COLUMN", "Families, whose members stay together in every split."),
        Option("folds", "N|site", "Outer folds, or site to leave out one site at a time.",
               partial(values.count_or, "site", Whole(2))),
        Option("repeats", "N", "Repeats of the outer split.", Whole(1, 1000)),
        Option("holdout", "FRACTION", "Hold out this share of the rows, instead of using folds.",
               Real(lambda value: 0 < value < 1, "Give a fraction between 0 and 1, such as 0.3.")),
        Option("permutations", "N|auto",
               "Also rerun the whole analysis on N shuffled outcomes, for each method's own "
               "p-value. auto does so only for a nonlinear lead method, until that is settled.",
               partial(values.count_or, "auto", Whole(0, 100_000))),
        Option("seed", "N", "Seed of every random choice.", Whole(0, 2**32 - 1),
               ("--random-seed", "--random-state")),
        Option("published_protocol", None,
               "Also give the optimistic score of the papers, whose selection sees the test rows."),
    ),
    "Running": (
        Option("name", "NAME", "The analysis, which is saved in OUTPUT_DIR/group/NAME."),
        Option("apply", "MODEL_DIR", "Predict this cohort with a saved model.", values.path),
        Option("all_figures", None,
               "Write every figure, as SVG and PNG, and NIfTI or GIFTI of every map. By default, "
               "only the main figures are written, as SVG."),
        Option("nprocs", "N", "Worker processes. Default: the CPUs allotted to this job.",
               values.processes, ("--nthreads", "--n-cpus", "--n-jobs")),
        Option("work_dir", "DIR", "Folder for checkpoints. Default: OUTPUT_DIR/.work.",
               values.path, ("-w",)),
        Option("scheduler", "ADDRESS_OR_FILE",
               "Run on a Dask cluster, given its scheduler's address or scheduler file."),
    ),
}
# fmt: on
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}

# Launchers pass these to any BIDS-App. They are accepted, and have no effect.
IGNORED_SWITCHES = ("--skip-bids-validation", "--skip-bids-validator")
IGNORED_VALUES = ("--omp-nthreads", "--mem", "--mem-mb", "--bids-database-dir")
