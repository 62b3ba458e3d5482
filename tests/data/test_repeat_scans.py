import numpy as np
import pandas as pd
import pytest

from bidsfibe.data.repeat_scans import join_repeat_scans
from simulations import public_studies
from simulations.repeat_scans import SINGLE_VISITS, people_joined, rescanned, share_of_pairs_joined


def same_partition(one, other):
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


@pytest.mark.parametrize(
    ("people", "scans", "p", "noise"),
    [(40, 3, 30, 0.1), (50, 2, 30, 0.1), (40, 3, 30, 0), (40, 3, 3, 0), (12, 10, 100, 0.2)],
)
def test_scans_of_one_person_are_joined(people, scans, p, noise):
    rng = np.random.default_rng(1)
    person = rng.permutation(np.arange(people).repeat(scans))
    X = rng.normal(10, 1, (people, p))[person] + rng.normal(0, noise, (len(person), p))
    assert same_partition(join_repeat_scans(X.round(4)), person)


def test_a_single_pair_is_found_despite_missing_values():
    X, person = rescanned(300, 1, 100, seed=2)
    X[np.random.default_rng(2).random(X.shape) < 0.05] = np.nan
    X[:, 0] = np.nan
    assert same_partition(join_repeat_scans(X), person)


def test_pairs_are_found_among_more_rows_than_anchors():
    X, person = rescanned(2400, 200, 80, seed=3)
    assert same_partition(join_repeat_scans(X), person)


def test_a_copy_of_a_sparse_row_is_joined_but_empty_rows_are_not():
    X = np.maximum(np.random.default_rng(4).normal(-1.5, 1, (200, 30)), 0)
    X[0, :4] = 0.1, 0.2, 0.3, 0.4
    assert same_partition(join_repeat_scans(X[np.r_[:200, 0]]), np.r_[:200, 0])


def test_existing_groups_are_kept_and_merged():
    X, _ = rescanned(60, 1, 50, seed=5)
    groups = np.r_[np.arange(60) // 2, 29]
    assert same_partition(join_repeat_scans(X, groups), np.where(groups == 29, 0, groups))
    assert same_partition(join_repeat_scans(X[:, :0], groups), groups)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_column_scale_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    X, person = rescanned(100, 50, 30, seed, noise=0.45)
    codes, order = join_repeat_scans(X), rng.permutation(len(X))
    assert len(np.unique(person)) < len(np.unique(codes)) < len(X), "some pairs are borderline"
    rescaled = X[order] * 10 ** rng.uniform(-4, 4, 30) + rng.normal(size=30)
    assert same_partition(join_repeat_scans(rescaled), codes[order])


def unrelated_people(rng, n, p):
    def normal(*shape):
        return rng.normal(size=shape)

    rows, columns = np.indices((n, p))
    yield "independent", normal(n, p)
    for rank in (1, 2, 5):
        yield f"rank {rank}", normal(n, rank) @ normal(rank, p)
        yield f"rank {rank} and noise", normal(n, rank) @ normal(rank, p) + 0.05 * normal(n, p)
    yield "binary", 1.0 * (normal(n, p) > 1)
    yield "ratings", normal(n, p).round()
    yield "one rating in many units", normal(n, 1).round(1) * normal(1, p)
    yield "sparse", np.maximum(normal(n, p) - 1, 0)
    yield "missing modality", np.where((rows < n / 3) & (columns > p / 4), np.nan, normal(n, p))
    yield "large sites", normal(n, p) + 5 * normal(3, p)[np.arange(n) % 3]
    yield "small sites", normal(n, p) + (0.5 * normal(n, p) + 2 * normal(n, 1))[np.arange(n) // 10]


@pytest.mark.parametrize("n", [5, 30, 200])
@pytest.mark.parametrize("p", [2, 8, 30, 300])
def test_different_people_stay_apart(n, p):
    for kind, X in unrelated_people(np.random.default_rng([n, p]), n, p):
        assert len(np.unique(join_repeat_scans(X))) == n, kind


def test_a_named_site_is_not_one_brain_however_it_differs():
    rng = np.random.default_rng(6)
    X, _ = rescanned(200, 0, 100, seed=6)
    site = np.arange(200) // 10
    X += rng.normal(0, 3, (20, 100))[site]
    codes = join_repeat_scans(X, site=site)
    assert len(np.unique(codes)) == 200


@pytest.mark.realdata
def test_visits_years_apart_are_joined(data):
    X, _ = public_studies.nimh(data)
    assert share_of_pairs_joined(X) >= 0.95
    assert share_of_pairs_joined(public_studies.regional_thickness(X)) >= 0.95


@pytest.mark.realdata
@pytest.mark.parametrize("read", SINGLE_VISITS, ids=lambda read: read.__name__)
def test_few_are_joined_in_studies_of_one_visit(data, read):
    X, _ = read(data)
    assert people_joined(X) < 0.02 * len(X)
