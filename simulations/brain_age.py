"""Contrasts of the age gap where no group differs, with a ridge in place of the nested run."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsfibe.evaluation.summaries.brain_age import compare_gaps
from bidsfibe.results.records import Contrast


class Design(NamedTuple):
    ages: tuple[float, float] = (20, 85)
    """The patients' range. That of the controls is 20 to 85."""
    power: float = 1
    """Measures follow age to this power."""
    noise: float = 1
    n_sites: int = 1
    n_groups: int = 1
    n_methods: int = 1


DESIGNS = {
    "older patients": Design((50, 95)),
    "older patients, weak model": Design((50, 95), noise=4),
    "curve, middle-aged patients": Design((40, 60), power=2),
    "curve, older patients, 5 sites": Design((50, 95), power=2, n_sites=5),
    "10 groups": Design(n_groups=10),
    "3 methods": Design(n_methods=3),
    "curve, 5 sites, 4 groups, 3 methods": Design((40, 60), 2, 1, 5, 4, 3),
}


def null_contrasts(
    design: Design, seed: int, n_controls: int = 160, n_patients: int = 80
) -> list[Contrast]:
    """Sites differ in age and scanner. Each method has its own share of the 12 measures."""
    rng, n = np.random.default_rng(seed), n_controls + n_patients
    ill = np.arange(n) >= n_controls
    age = np.where(ill, rng.uniform(*design.ages, n), rng.uniform(20, 85, n))
    site = (age + rng.normal(0, 20, n)).argsort().argsort() * design.n_sites // n
    X = (((age - 20) / 40) ** design.power)[:, None] + design.noise * rng.normal(size=(n, 12))
    X += rng.normal(size=(design.n_sites, 12))[site]
    sites, fold = np.eye(design.n_sites)[site], rng.permutation(n) % 5

    def within_sites(values: np.ndarray, train: np.ndarray) -> np.ndarray:
        return values - sites @ np.linalg.lstsq(sites[train], values[train])[0]

    gaps = np.empty((design.n_methods, n))
    for at in range(5):
        train, test = ~ill & (fold != at), fold == at
        features, y = within_sites(X, train), within_sites(age, train)
        for method, gap in enumerate(gaps):
            own = features[:, 3 * method :]
            gram = own[train].T @ own[train] + 10 * np.eye(own.shape[1])
            gap[test] = own[test] @ np.linalg.solve(gram, own[train].T @ y[train]) - y[test]
    groups = pd.Series(np.where(ill, np.char.mod("group %d", np.arange(n) % design.n_groups), "HC"))
    trained_on = np.where(ill, np.nan, within_sites(age, ~ill))
    nuisance = np.column_stack([age, sites])
    found = compare_gaps(list(gaps), groups, nuisance, np.arange(n), "HC", trained_on)
    return [one for method in found for one in method]


def false_findings(design: Design, seed: int) -> tuple[bool, bool]:
    """Say whether any contrast has p ≤ 0.05, with the correction and without."""
    p = np.array([(one.p_value, one.p_uncorrected) for one in null_contrasts(design, seed)], float)
    corrected, uncorrected = (p <= 0.05).any(axis=0)
    return bool(corrected), bool(uncorrected)
