"""Look for slow corners: every model and method, at a usual size and at ten times the rows.

python -m benchmarks.corners [NAME ...]

A model's time is one step of FVS from Python: ranking, one sweep and tuning again. Models that are
refitted get a twentieth of the candidates.
"""

import sys
import tempfile
import time
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.studies import planted
from bidsfibe import FIBE, FVS, Boruta, TrainedModel, evaluate
from bidsfibe.models.recipes import RECIPES
from bidsfibe.scoring.registry import FAST_SCORERS

ROWS, COLUMNS = (100, 1000), 100


def one_step(model, X, y):
    X = X if model in FAST_SCORERS else X[:, : COLUMNS // 20]
    FVS(model=model, max_features=1).fit(X, y if "regression" in RECIPES[model] else y > 0)


def with_design(X, y):
    rows = range(len(y))
    site, groups = [row % 4 for row in rows], [row // 2 for row in rows]
    evaluate(FIBE(), X[:, 1:], y, site=site, groups=groups, confounds=X[:, 0])


def save_and_apply(X, y):
    with tempfile.TemporaryDirectory() as folder:
        evaluate(FIBE(max_features=3), X, y).model.save(folder)
        TrainedModel.load(folder).predict(X)


CORNERS = {
    **{model: partial(one_step, model) for model in RECIPES},
    "FIBE": lambda X, y: FIBE().fit(X, y),
    "FIBE-first": lambda X, y: FIBE(step="first").fit(X, y),
    "FIBE-two-stage": lambda X, y: FIBE(voting="two-stage-weighted").fit(X, y),
    "FIBE-auc": lambda X, y: FIBE(metric="auc").fit(X, y > 0),
    "FIBE-spearman": lambda X, y: FIBE(metric="spearman").fit(X, y),
    "FIBE-laplacian": lambda X, y: FIBE(prescreen="laplacian", prescreen_size=20).fit(X, y),
    "FVS": lambda X, y: FVS().fit(X, y),
    "Boruta": lambda X, y: Boruta().fit(X, y),
    "evaluate": lambda X, y: evaluate(FIBE(), X, y),
    "evaluate-design": with_design,
    "save-and-apply": save_and_apply,
}


def cpu_seconds(work, n, seed):
    X, y = planted(n, COLUMNS, 5, seed)
    start = time.process_time()
    work(X, y)
    return time.process_time() - start


def main():
    print(f"CPU seconds with {COLUMNS} features.\n")
    print(f"| | {ROWS[0]} rows | {ROWS[1]} rows | Ratio |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or CORNERS:
        with threadpool_limits(1):
            if name in FAST_SCORERS or name not in RECIPES:
                cpu_seconds(CORNERS[name], 30, seed=0)  # loads the kernels
            usual, large = (cpu_seconds(CORNERS[name], n, seed=7) for n in ROWS)
        print(f"| {name} | {usual:.2f} | {large:.2f} | {large / usual:.1f} |", flush=True)


if __name__ == "__main__":
    main()
