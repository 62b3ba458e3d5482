from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from bidsfibe import FIBE, evaluate
from bidsfibe.data.data import Role
from bidsfibe.evaluation.inference.permutation import NullDistribution, NullRun, corrected_p_values
from bidsfibe.evaluation.inference.shuffles import Places, Shuffler
from bidsfibe.tasks.classification import Classification
from simulations.studies import null_p_value
from tests.evaluation.helpers import unchecked_data


def shuffler(y, positions=None, confounds=None, **design):
    X, role = (np.zeros(len(y)), Role.IMAGING) if confounds is None else (confounds, Role.CONFOUND)
    data = unchecked_data(X[:, None], y, role, **design)
    return Shuffler.of(
        data, Places(np.arange(len(y)), len(y)) if positions is None else Places(positions, 100)
    )


def test_every_order_is_equally_likely():
    shuffles = shuffler(np.arange(4.0))
    counts = Counter(map(tuple, shuffles.donors(0, 0, 2400)))
    assert set(counts) == set(permutations(range(4)))
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_families_move_whole_to_families_of_their_size_and_site():
    family = np.repeat(np.arange(40), np.resize([1, 2, 3, 2, 1], 40))
    site = family % 2
    donors = shuffler(np.arange(len(family)) * 1.0, groups=family, site=site).shuffled(0, 0)
    donors = donors.astype(int)
    assert sorted(donors) == list(range(len(family)))
    assert (donors != np.arange(len(family))).mean() > 0.5
    assert (site[donors] == site).all()
    for code in range(40):
        [source] = set(family[donors[family == code]])
        assert (family == source).sum() == (family == code).sum()


@pytest.mark.parametrize("classes", [False, True])
def test_shuffles_keep_the_link_to_confounds_and_break_the_rest(classes):
    rng = np.random.default_rng(0)
    confound, brain = rng.normal(size=(2, 1000))
    y = confound + brain > 0.3 if classes else confound + brain
    shuffled = shuffler(y, confounds=confound).shuffled(0, 0)
    link = np.corrcoef(y, confound)[0, 1]
    assert np.corrcoef(shuffled, confound)[0, 1] == pytest.approx(link, abs=0.04)
    assert abs(np.corrcoef(shuffled, brain)[0, 1]) < 0.12


def test_targets_with_their_own_missing_rows_share_their_shuffles():
    everyone = np.arange(100)
    most = np.delete(everyone, [3, 40, 77])
    first = shuffler(everyone * 1.0).shuffled(0, 5)
    second = shuffler(most * 1.0, positions=most).shuffled(0, 5)
    assert (first[most] == second).mean() > 0.9


def test_the_max_statistic_charges_for_independent_targets_and_not_for_copies():
    def null(observed, values):
        return NullDistribution(
            observed, Classification(), 100, [NullRun(value, Counter()) for value in values]
        )

    a, b = np.random.default_rng(0).normal(size=(2, 999))
    alone = (1 + (a >= 1.8).sum()) / 1000
    assert corrected_p_values([[null(1.8, a)], [null(18 - 5, 10 * a - 5)]]) == [[alone], [alone]]
    for nulls in ([[null(1.8, a)], [null(0, b)]], [[null(1.8, a), null(0, b)]]):
        assert corrected_p_values(nulls)[0][0] == pytest.approx(2 * alone, rel=0.3)


def test_a_lucky_shuffle_of_an_idle_method_hides_no_strong_effect():
    def null(observed, values):
        runs = [NullRun(value, Counter()) for value in values]
        return NullDistribution(observed, Classification(), 120, runs)

    chance, idle = np.random.default_rng(0).normal(0.5, 0.07, 19), [0.5] * 18 + [0.6]
    p = corrected_p_values([[null(0.95, chance), null(0.9, idle)], [null(0.5, idle)] * 2])
    assert p[0] == [0.05, 0.05]


def test_a_planted_effect_gets_the_smallest_p_with_any_number_of_workers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 10))
    y = X[:, 0] + 0.5 * rng.normal(size=60)
    run = evaluate(FIBE(), X, y, permutations=19)
    assert run.permutation["p_value"] == 1 / 20
    assert run.verdict["predicts"]
    assert run.verdict["basis"] == "permutation"
    assert run.candidates.loc[0, "frequency"] == 1 > run.candidates.loc[0, "chance_frequency"]
    assert evaluate(FIBE(), X, y, permutations=19, n_jobs=2).results == run.results


@pytest.mark.parametrize("scenario", ["plain", "twins", "sites", "confound"])
def test_null_studies_give_p_values_spread_evenly(scenario):
    p = [null_p_value(scenario, seed, permutations=3) for seed in range(16)]
    # Uniform over 1/4 .. 1 has mean 0.625, with a standard error of 0.07 here.
    assert 0.42 < np.mean(p) < 0.83


def test_pairs_are_also_shuffled_within_themselves_and_each_order_is_equally_likely():
    shuffles = shuffler(np.array([0.0, 2, 1, 3]), groups=np.array([0, 1, 0, 1]))
    counts = Counter(map(tuple, shuffles.donors(0, 0, 1600)))
    assert len(counts) == 8 and stats.chisquare(list(counts.values())).pvalue > 0.01
    assert all(first % 2 == third % 2 for first, _, third, _ in counts)
