"""effects.tsv, held to statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from bidsfibe import Bayes, evaluate
from bidsfibe.data.data import AnalysisData, Role, Sites
from bidsfibe.data.encoding import EncodedTable
from bidsfibe.evaluation.inference.shuffles import Places, Shuffler
from bidsfibe.evaluation.summaries.candidates import describe_effects
from bidsfibe.features import Feature
from bidsfibe.models.survival import signed_times
from bidsfibe.tasks.classification import Classification
from bidsfibe.tasks.regression import Regression
from bidsfibe.tasks.survival import Survival

N = 160
PLACES = Places(np.arange(N), N)
TASKS = [Regression(), Classification(("a", "b")), Classification(("a", "b", "c")), Survival()]


def study(task, related=False):
    """Feature 0 is a volume, 1 has missing values, 3 is constant, and 4 is a confound."""
    rng = np.random.default_rng(0)
    groups, site, sex = np.arange(N) // 2, np.arange(N) // 80, rng.integers(2, size=N)
    head, y = rng.normal(size=(2, N)) + rng.normal(size=N)[groups] + sex
    X = rng.normal(size=(N, 3)) + rng.normal(size=(N, 3))[groups] + np.outer(y, [0.5, -0.4, 0])
    X = np.column_stack([X + (site + sex)[:, None], np.ones(N), sex])
    X[:, 0] += head
    X[::9, 1] = np.nan
    if task.classes:
        y = pd.qcut(y, task.n_classes, labels=False)
    elif task.family == "survival":
        y = signed_times(rng.exponential(np.exp(-y / 2)), rng.random(N) < 0.7)
    return AnalysisData(
        pd.RangeIndex(N),
        "y",
        task,
        y,
        EncodedTable(X, [*"vwxyz"], {}, np.arange(5)),
        np.array([Role.IMAGING] * 4 + [Role.CONFOUND]),
        site=Sites("site", ["p", "q"], site),
        groups=groups if related else None,
        head_size=head,
        features={"v": Feature("v", measure="volume")},
    )


def effects(data):
    return describe_effects(lambda: data, PLACES, 199, 0)


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_effects_agree_with_statsmodels(task, related):
    data = study(task, related)
    table, sex, site = effects(data).tail(4), data.table.values[:, 4], data.site.codes
    assert table.iloc[3][["effect", "p", "q", "p_fwer"]].isna().all()
    for at, row in enumerate(table.head(3).itertuples()):
        seen = ~np.isnan(data.table.values[:, at])
        x, y = data.table.values[seen, at], data.y[seen]
        Z = [sex, site, sex * site]
        Z += [pd.Series(sex).groupby(data.groups).transform("mean")] if related else []
        Z += [data.y == 1] if task.n_classes == 3 else []  # leaves the last against the first
        Z = np.column_stack(Z + ([data.head_size] if at == 0 else []))[seen]
        groups = data.groups[seen] if related else None
        if task.family == "survival":
            columns = np.column_stack([x / x.std(), Z])
            fit = sm.PHReg(np.abs(y), columns, y > 0, ties="efron").fit(groups=groups)
            found = np.log([row.effect, row.effect_low, row.effect_high])
            assert found[0] == pytest.approx(fit.params[0], abs=0.003)
            assert found[1:] == pytest.approx(fit.conf_int()[0], abs=0.03 if related else 0.005)
            assert row.p >= 0.7 * fit.pvalues[0]
            continue
        y = (y == task.n_classes - 1) * 1.0 if task.classes else y
        model = sm.OLS(x, np.column_stack([y, Z, np.ones(len(y))]))
        fit = plain = model.fit()
        if related:
            fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
        r = plain.tvalues[0] / np.hypot(plain.tvalues[0], plain.df_resid**0.5)
        assert row.effect == pytest.approx(fit.params[0] / fit.scale**0.5 if task.classes else r)
        assert row.p == pytest.approx(fit.pvalues[0], rel=1e-6, abs=0)
        assert (row.effect_low * row.effect_high > 0) == (row.p < 0.05)
        if task.classes:
            assert row.mean_b == pytest.approx(x[data.y[seen] == 1].mean())
        elif not related:
            fisher = np.tanh(np.arctanh(r) + np.array([-1.96, 1.96]) / (fit.df_resid - 1) ** 0.5)
            assert [row.effect_low, row.effect_high] == pytest.approx(fisher, abs=0.002)


def test_sparse_lesions_unrelated_to_survival_are_seldom_significant():
    rng = np.random.default_rng(2)
    X = rng.lognormal(size=(N, 2000)) * (rng.random((N, 2000)) < 0.1)
    table = EncodedTable(X, list(range(2000)), {}, np.arange(2000))
    found = effects(replace(study(Survival()), table=table, roles=np.zeros(2000, int)))
    assert (found["p"] <= 0.05).mean() <= 0.06 and (found["q"].dropna() > 0.05).all()


def test_corrections_are_over_all_features_and_use_the_direct_tests_shuffles():
    X = np.random.default_rng(1).normal(size=(N, 20))
    data = study(Regression())
    X[:, 0] += 0.15 * data.y
    table = EncodedTable(X, list(range(20)), {}, np.arange(20))
    data = replace(data, table=table, roles=np.zeros(20, int), site=None)
    donors = np.vstack(list(Shuffler.of(data, PLACES).batches(0, 199)))
    sizes = np.abs(np.corrcoef(data.y[donors], X.T)[:200, 200:])
    found = effects(data)
    assert found["p_fwer"].tolist() == pytest.approx((sizes.max(1)[:, None] >= sizes[0]).mean(0))
    assert found["q"].tolist() == pytest.approx(
        sm.stats.multipletests(found["p"], 0.05, "fdr_bh")[1]
    )


def test_the_middle_stage_is_compared_with_the_controls():
    rng, stage = np.random.default_rng(0), np.resize(["MCI", "CN", "AD"], 120)
    X = pd.DataFrame(rng.normal(2.5, 0.05, (120, 4))).add_prefix("roi")
    X["roi0"] -= pd.Series(stage).map({"CN": 0, "MCI": 0.1, "AD": 0.5})
    effects = evaluate(Bayes(), X, stage).effects.query("feature == 'roi0'").set_index("class")
    assert effects["effect"].to_dict() == pytest.approx({"MCI": -2, "AD": -10}, rel=0.25)
    assert set(effects["reference"]) == {"CN"}
