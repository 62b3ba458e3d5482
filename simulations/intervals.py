"""Studies with 4,000 further people, whose score a study's intervals should hold."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from bidsfibe import FIBE, FVS, Bayes, evaluate
from bidsfibe.models.survival import concordance, signed_times

NEW_PEOPLE = 4000


class Scenario(NamedTuple):
    task: str
    n: int
    explained: float
    """The share of the outcome's variance that the features explain."""
    design: str = "plain"


def simulate(scenario, seed):
    """Return features, the outcome and design columns, for the study and then the new people."""
    task, n, explained, design = scenario
    rng = np.random.default_rng([seed, n, task == "classification"])
    size, (p, effects) = n + NEW_PEOPLE, (100, 100) if design == "spread" else (30, 4)
    X, noise, columns = rng.normal(size=(size, p)), rng.normal(size=size), {}
    if design == "twins":
        columns["groups"] = family = np.arange(size) // 2
        X, noise = (0.2**0.5 * a + 0.8**0.5 * rng.normal(size=a.shape)[family] for a in (X, noise))
    y = explained**0.5 * X[:, :effects].sum(axis=1) / effects**0.5 + (1 - explained) ** 0.5 * noise
    if design.endswith("sites"):
        sizes = 0.75 ** np.arange(3 if design == "sites" else 15)
        columns["site"] = site = rng.choice(len(sizes), size, p=sizes / sizes.sum())
        X, y = X + rng.normal(size=(len(sizes), p))[site], y + rng.normal(0, 0.5, len(sizes))[site]
    if design == "clinical":
        y = y + X[:, -1]
    if task == "survival":
        event_time, last_visit = np.exp(-y), rng.exponential(3, size)
        y, columns["event"] = np.minimum(event_time, last_visit), event_time <= last_visit
    return pd.DataFrame(X).add_prefix("x"), y > 0 if task == "classification" else y, columns


def true_score(task, y, event, predictions):
    if task == "regression":
        return r2_score(y, predictions["predicted"])
    if task == "classification":
        return roc_auc_score(y, predictions["probability_True"])
    risk = predictions["predicted"].to_numpy()
    return concordance(signed_times(y, event), risk, np.ones((1, len(y))))[0]


def true_score_within_sites(task, y, site, n, predictions):
    if task == "regression":
        guess = pd.Series(y[:n]).groupby(site[:n]).mean().reindex(site[n:]).fillna(y[:n].mean())
        return r2_score(y[n:] - guess.values, predictions["predicted"] - guess.values)
    parts = [site[n:] == code for code in np.unique(site) if len(set(y[n:][site[n:] == code])) > 1]
    scores = [true_score(task, y[n:][part], None, predictions[part]) for part in parts]
    return np.average(scores, weights=np.sum(parts, axis=1))


def one_study(scenario, seed):
    """Return the score's and the gain's interval with their truths, and the predictions covered."""
    task, n, _, design = scenario
    X, y, columns = simulate(scenario, seed)
    seen, new = ({k: v[rows] for k, v in columns.items()} for rows in (slice(n), slice(n, None)))
    options = {
        "random_state": seed,
        "positive_class": True if task == "classification" else None,
        "keep": [X.columns[-1]] if design == "clinical" else None,
    }
    selector = {"fvs": FVS, "tree": FVS, "fibe": FIBE}.get(design, Bayes)(**options)
    if design == "tree":
        selector.set_params(model="tree", max_features=3)
    holdout = 0.2 if design == "holdout" else None
    run = evaluate(selector, X[:n], y[:n], holdout=holdout, permutations=0, **seen)

    with warnings.catch_warnings(action="ignore"):  # of the few far outside the training range
        predictions = run.model.predict(X[n:], site=new.get("site"))
    truth = true_score(task, y[n:], new.get("event"), predictions)
    rival, covered = 0.5, np.nan
    if "site" in new:
        truth = true_score_within_sites(task, y, columns["site"], n, predictions)
    if task == "regression":
        # Least squares stands in for the baseline's ridge, which barely shrinks one strong column.
        known = np.column_stack([np.ones(len(y)), X[options["keep"] or []]])
        rival = r2_score(y[n:], known[n:] @ np.linalg.lstsq(known[:n], y[:n])[0])
        rival *= "site" not in new
        covered = np.mean((predictions["lower"] <= y[n:]) & (y[n:] <= predictions["upper"]))
    gain = run.gains["clinical" if design == "clinical" else "dummy"]["interval"]
    return *run.intervals[run.statistic], truth, *gain, truth - rival, covered


def summarise(studies):
    """Return the shares covered and above the interval, and its width, for the score and gain."""
    *ends, covered = np.transpose(studies)
    summary = {"predictions covered": covered.mean()}
    for name, (low, high, truth) in {"score": ends[:3], "gain": ends[3:]}.items():
        below, above = truth < low - 1e-9, truth > high + 1e-9
        summary[f"{name} covered"], summary[f"{name} above"] = (
            1 - (below | above).mean(),
            above.mean(),
        )
        summary[f"{name} width"] = np.mean(high - low)
    return summary
