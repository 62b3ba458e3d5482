"""How often unused columns explain a finding away or pass for families, and what they cost.

python -m benchmarks.explanations DATA [rates] [scanners] [cost] [--draws 10] [--first-seed 0]
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import pandas as pd

from bidsfibe.data.checks import with_families_joined
from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import encode_table
from bidsfibe.evaluation.inference.association import share_as_high, shuffled_statistics
from bidsfibe.evaluation.inference.explanations import examine_columns
from bidsfibe.evaluation.inference.shuffles import shared_places
from bidsfibe.study.sources import as_unused
from bidsfibe.tasks.target import encode_target
from simulations import public_studies

MOST_EXPLAINED, MOST_ADDED = 0.05, 0.2
MOST_LEFT = 0.1  # The test given the column itself errs in one of twenty.
PEOPLE = 150


def unrelated(rng, n, count):
    makers = (
        lambda: rng.normal(size=n).round(2),
        lambda: rng.integers(5, size=n),
        lambda: rng.integers(n // 3, size=n),
        lambda: rng.choice(["yes", "no", ""], n).astype(object),
    )
    return {f"item{at}": makers[at % len(makers)]() for at in range(count)}


def scales(rng, y):
    """Other measures of the outcome, which correlate with it at 0.9, 0.7 and 0.45."""
    z = (y - y.mean()) / y.std()
    return {f"scale{noise}": z + noise * rng.normal(size=len(y)) for noise in (0.5, 1, 2)}


def draw(folder, name, rng):
    X, y, people = public_studies.regional_tables(name, folder)
    rows = rng.permutation(len(y))[:PEOPLE]
    X, y, people = X.iloc[rows], y.iloc[rows], people.iloc[rows]
    own = {str(one): people[one].to_numpy() for one in people if one not in (y.name, "site")}
    site = None
    if "site" in people:
        codes, names = pd.factorize(people["site"])
        site = Sites("site", list(names), codes)
    table, (y, task) = encode_table(X.to_numpy(float)), encode_target(y)
    roles = np.full(len(table.names), Role.IMAGING)
    return AnalysisData(pd.RangeIndex(len(y)), name, task, y, table, roles, site), own


def null_of_finding(data, seed):
    [places] = shared_places([data.ids])
    statistics = shuffled_statistics(lambda: data, places, 999, seed).statistics
    return statistics[1:] if share_as_high(statistics)[0] <= 0.05 else None


def rates(folder, seeds):
    counts, culprits = Counter(), Counter()
    for task, name in enumerate(public_studies.ACCURACY_TASKS):
        for seed in seeds:
            rng = np.random.default_rng([seed, task])
            data, own = draw(folder, name, rng)
            if (null := null_of_finding(data, seed)) is None:
                continue
            counts["findings"] += 1
            kinds = {
                "the study's own columns": own,
                "100 unrelated columns": unrelated(rng, len(data.y), 100),
                "3 rating scales": scales(rng, data.y.astype(float)),
            }
            for kind, columns in kinds.items():
                beside = replace(data, unused=as_unused(columns))
                found = examine_columns(lambda one=beside: one, null, seed).explanations
                families = with_families_joined(beside, data.task.as_numbers(data.y)).notes
                counts[f"explained away by {kind}"] += bool(found)
                counts[f"families among {kind}"] += bool(families)
                culprits.update([*((name, one.column) for one in found), *families])
    for what, count in counts.items():
        print(f"{what}: {count} ({count / counts['findings']:.1%})")
    print(dict(culprits))
    explained = [count for what, count in counts.items() if what.startswith("explained")]
    return max(explained) <= MOST_EXPLAINED * counts["findings"]


def scanners(folder, seeds):
    """A second scanner shifts the measures and has more patients, whose brains are usual."""
    n_false = n_left = 0
    for task, name in enumerate(("IXI age", "HCP age", "NIMH age")):
        for seed in seeds:
            rng = np.random.default_rng([seed, task])
            data, _ = draw(folder, name, rng)
            X, is_second = data.table.values, rng.random(len(data.y)) < 0.5
            X = X + np.outer(is_second, np.nanstd(X, axis=0) * rng.normal(0, 0.7, X.shape[1]))
            y, kind = encode_target(pd.Series(rng.random(len(X)) < 0.25 + 0.5 * is_second))
            unused = as_unused(unrelated(rng, len(X), 100) | {"ward": is_second})
            data = replace(data, table=encode_table(X), y=y, task=kind, site=None, unused=unused)
            if (null := null_of_finding(data, seed)) is not None:
                n_false += 1
                n_left += not examine_columns(lambda one=data: one, null, seed).explanations
    print(f"Of {n_false} findings that a scanner made, {n_left} are not explained away")
    return n_left <= MOST_LEFT * n_false


def cost(data):
    """Compare the least processor time of two runs of the command, with and without the columns."""
    X, y, _ = public_studies.regional_tables("IXI age", data)
    ids = pd.Index([f"sub-{row}" for row in range(len(y))], name="participant_id")
    seconds = {0: [], 500: []}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        X.set_axis(ids).to_csv(folder / "brain.csv")
        for run, count in enumerate([*seconds] * 2):
            columns = {"age": y.to_numpy()} | unrelated(np.random.default_rng(0), len(y), count)
            pd.DataFrame(columns, ids).to_csv(folder / "people.csv")
            options = "--features-table brain.csv --phenotype people.csv --target age"
            command = f"-m bidsfibe . out{run} group --nprocs 1 --method bayes {options}"
            before = sum(getrusage(RUSAGE_CHILDREN)[:2])
            subprocess.run(
                [sys.executable, *command.split()], cwd=folder, check=True, capture_output=True
            )
            seconds[count].append(sum(getrusage(RUSAGE_CHILDREN)[:2]) - before)
    without, beside = map(min, seconds.values())
    print(f"500 unused columns: {without:.1f} s become {beside:.1f} s")
    return beside <= (1 + MOST_ADDED) * without


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["rates", "scanners", "cost"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    asked = parser.parse_args()
    seeds = range(asked.first_seed, asked.first_seed + asked.draws)
    parts = {
        "rates": lambda: rates(asked.data, seeds),
        "scanners": lambda: scanners(asked.data, seeds),
        "cost": lambda: cost(asked.data),
    }
    met = [parts[part]() for part in asked.parts]
    sys.exit(not all(met))
