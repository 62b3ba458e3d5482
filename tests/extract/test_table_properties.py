"""Seeded random tables of each pipeline: planted values come back, or the file is named."""

import errno
import math
import os

import numpy as np
import pytest

from bidsfibe.errors import DataError
from bidsfibe.extract import study_tables
from bidsfibe.extract.contract import Extraction, Record
from bidsfibe.extract.readers import tract_profiles as afq
from bidsfibe.extract.readers import tracula
from bidsfibe.extract.tables import format_table, read_participant_tables, table_path
from bidsfibe.files import write_json
from simulations.cases_tables import qsirecon_table, write
from tests.extract.helpers import extract, values

TRACTS = {"L_Corticospinal": "lh.cst", "R_Uncinate": "rh.unc", "ForcepsMajor": "fmajor"}
TRACTS |= {"L_Arcuate": "lh.af", "R_Arcuate": "rh.af"}
NODES = 10


def draw(rng):
    """Give each tract's FA and MD by node, and the unit in which MD is written."""
    profiles = {tract: rng.uniform(0.3, 0.9, (NODES, 2)) * [1, 1e-3] for tract in TRACTS}
    return profiles, np.array([1, rng.choice([1, 1e3, 1e6])])


def means(profiles, atlas="tracts", segments=False):
    parts = {"": slice(None)}
    if segments:
        parts |= {f"_seg{k + 1}": slice(2 * k, 2 * k + 2) for k in range(5)}
    return {
        f"{atlas}_{tract}{part}_{measure}": nodes[where, column].mean()
        for tract, nodes in profiles.items()
        for part, where in parts.items()
        for column, measure in enumerate(("fa", "md"))
    }


def lines(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def bundles(root, profiles, unit):
    rows = [("bundle", "variable_name", "zero_proportion", "masked_mean")]
    for tract, nodes in profiles.items():
        fa, md = nodes.mean(axis=0) * unit
        rows += [
            (TRACTS[tract], *cell) for cell in (("dti_fa", 0, fa), ("txx", 0, 1), ("md", 0, md))
        ]
    return qsirecon_table(root, "01", "X", "bundles-X_scalarstats.tsv", rows), means(profiles)


def parcels(root, profiles, unit):
    rows = [("node", "scalar", "mean"), ("gone", "fa", 1), ("gone", "md", "n/a")]
    rows += [("gone", "coverage", 0.2)]
    named = {f"P{number}": nodes for number, nodes in enumerate(profiles.values())}
    for node, nodes in named.items():
        fa, md = nodes.mean(axis=0) * unit
        rows += [(node, "fa", fa), (node, "md", md), (node, "coverage", 1)]
    expected = means(named, "A") | {"A_gone_fa": math.nan, "A_gone_md": math.nan}
    return qsirecon_table(root, "01", "X", "seg-A_scalarstats.tsv", rows), expected


def bundle_statistics(root, profiles, unit):
    rows = [("bundle_name", "dti_fa", "md")]
    rows += [(TRACTS[tract], *nodes.mean(axis=0) * unit) for tract, nodes in profiles.items()]
    return qsirecon_table(root, "01", "X", "bundlestats.csv", rows), means(profiles)


def node_rows(profiles, unit):
    return [(TRACTS[t], n, *row * unit) for t in profiles for n, row in enumerate(profiles[t])]


def own_profiles(root, profiles, unit):
    rows = [("tractID", "nodeID", "dti_fa", "dti_md"), *node_rows(profiles, unit)]
    path = write(root / "derivatives/afq/sub-01/sub-01_profiles.csv", lines(rows, ","))
    return path, means(profiles, segments=True)


def study_profiles(root, profiles, unit):
    rows = [("subjectID", "tractID", "nodeID", "fa", "md")]
    rows += [("1", *row) for row in node_rows(profiles, [0.5, 0.9])]  # another, in another unit
    rows += [("01", *row) for row in node_rows(profiles, unit)]
    return write(root / "derivatives/afq/nodes.csv", lines(rows, ",")), means(
        profiles, segments=True
    )


def tracula_study(root, profiles, unit, folder="stats"):
    for tract, nodes in profiles.items():
        for column, scalar in enumerate(("FA", "MD")):
            rows = [("1", "01", ""), *((0.7 * x, x, "") for x in (nodes * unit)[:, column])]
            name = f"derivatives/tracula/{folder}/{TRACTS[tract]}.avg16_syn_bbr.{scalar}.txt"
            path = write(root / name, lines(rows, " "))
    return path, means(profiles, segments=True)


def tracula_own(root, profiles, unit):
    for tract, nodes in profiles.items():
        rows = [("x", "AD", "RD", "MD", "FA"), *((7, "NaN", 0, md, fa) for fa, md in nodes * unit)]
        name = f"derivatives/tracula/sub-01/dpath/{TRACTS[tract]}_avg16_syn_bbr"
        text = f"# pathway start\n{lines(rows, ' ')}# pathway end\n"
        path = write(root / name / "pathstats.byvoxel.txt", text)
    return path, means(profiles)


@pytest.fixture(
    params=[
        *(bundles, parcels, bundle_statistics),
        *(own_profiles, study_profiles, tracula_study, tracula_own),
    ]
)
def build(request):
    return request.param


@pytest.mark.parametrize("seed", range(3))
def test_planted_values_in_any_unit_order_and_line_end(build, seed, tmp_path):
    rng = np.random.default_rng(seed)
    path, expected = build(tmp_path, *draw(rng))
    header, *rows = path.read_text().splitlines()
    if path.suffix != ".txt":  # TRACULA's rows are positions
        rng.shuffle(rows)
    start, end = [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")][seed]
    path.write_bytes((start + end.join([header, *rows, "", ""])).encode())
    assert values(tmp_path, "01") == pytest.approx(expected, rel=1e-9, nan_ok=True)


def damaged(content, rng):
    """Cut the last third anywhere or at a line's end, put zero bytes in it, or split a cell."""
    late = rng.integers(len(content) * 2 // 3, len(content) - 1, 4).tolist()
    for at in late:
        yield content[:at]
        yield content[: content.rindex(b"\n", 0, at) + 1]
    yield content[: late[0]] + bytes(len(content) - late[0])
    yield content[: late[1]] + bytes(2) + content[late[1] + 2 :]
    point = content.rindex(b"0.")
    for junk in (b",", b"\t", b" ", b"x", b"\xe9"):
        yield content[: point + 3] + junk + content[point + 3 :]


def test_damage_is_named_and_changes_no_number(build, tmp_path):
    rng = np.random.default_rng(0)
    path, expected = build(tmp_path, *draw(rng))
    refused = 0
    for content in damaged(path.read_bytes(), rng):
        path.write_bytes(content)
        try:
            found = values(tmp_path, "01")
        except DataError as error:
            assert path.name in str(error)
            refused += 1
        else:  # whole tracts may be lost
            found = {name: value for name, value in found.items() if not math.isnan(value)}
            assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-9)
    assert refused > 10


@pytest.mark.parametrize(
    ("build", "module", "reader"),
    [(study_profiles, afq, "_read_csv"), (tracula_study, tracula, "read_text")],
)
def test_a_second_job_does_not_read_the_study_again(build, module, reader, tmp_path, monkeypatch):
    _, expected = build(tmp_path, *draw(np.random.default_rng(0)))
    extract(tmp_path, "1")
    monkeypatch.setattr("bidsfibe.extract.study_tables.checksum", None)
    monkeypatch.setattr(module, reader, None)
    study_tables._load.cache_clear()
    found = {name: record.value for name, record in extract(tmp_path, "01")[None].items()}
    assert found == pytest.approx(expected)


def test_a_study_table_is_read_on_a_file_system_without_locks(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    _, expected = study_profiles(tmp_path, *draw(np.random.default_rng(0)))
    assert values(tmp_path, "01") == pytest.approx(expected)


def test_longitudinal_tracula_tables_come_first(tmp_path):
    rng = np.random.default_rng(0)
    tracula_own(tmp_path, *draw(rng))
    tracula_study(tmp_path, *draw(rng))
    _, expected = tracula_study(tmp_path, *draw(rng), folder="stats.long")
    assert values(tmp_path, "01") == pytest.approx(expected)


@pytest.mark.parametrize("zeros", [0, 0.3, 0.75, 1])
def test_a_bundles_free_water_keeps_its_true_zeros(tmp_path, zeros):
    """A fifth of the bundle lies outside the fit, and `zeros` of the rest has no free water."""
    rows = [("bundle", "variable_name", "zero_proportion", "masked_mean"), ("X", "icvf", 0.2, 0.6)]
    rows += [("X", "isovf", 0.2 + 0.8 * zeros, 0.1 if zeros < 1 else "")]
    qsirecon_table(tmp_path, "01", "NODDI", "bundles-X_scalarstats.tsv", rows)
    assert values(tmp_path, "01")["tracts_X_isovf"] == pytest.approx(0.1 * (1 - zeros))


@pytest.mark.parametrize(("build", "limit"), [(bundles, 100), (study_profiles, 2048)])
def test_a_table_past_its_limit_is_refused_unread(build, limit, tmp_path):
    path, _ = build(tmp_path, *draw(np.random.default_rng(0)))
    os.truncate(path, limit * 2**20 + 1)
    with pytest.raises(DataError, match=f"limit of {limit} MB"):
        values(tmp_path, "01")


@pytest.mark.parametrize("seed", range(5))
def test_participant_tables_return_what_was_written(tmp_path, seed):
    rng = np.random.default_rng(seed)
    regions = ["".join(rng.choice([*"aZ9 =+-@'<é/,;\\#"], 5)) + f"x{n}" for n in range(20)]
    truth = rng.normal(size=(3, 20)) * 10.0 ** rng.integers(-9, 9, 20)
    truth[rng.random(truth.shape) < 0.2] = math.nan
    for label, row in enumerate(truth):
        order = rng.permutation(20)
        records = [Record("=A", "L", regions[n], "fa", row[n], "mm²/s") for n in order]
        text = format_table([Extraction("made", None, records, [])])
        path = write(table_path(tmp_path, str(label), None), "")
        path.write_bytes(text.replace("\n", ["\n", "\r\n"][label % 2]).encode())
        write_json(path.with_suffix(".json"), {"FormatVersion": 1, "Producers": {}})
    tables = read_participant_tables(tmp_path)
    names = [" ".join(f"=A_L_{region}_fa".split()) for region in regions]
    np.testing.assert_allclose(tables.values[names], truth, rtol=1e-9)
    assert {(one.atlas, one.unit) for one in tables.features.values()} == {("=A", "mm²/s")}

    for content in damaged(path.read_bytes().replace(b"n/a\n", b"0.75\n"), rng):
        path.write_bytes(content)
        try:
            found = read_participant_tables(tmp_path).values[names].to_numpy()
        except DataError as error:
            assert path.name in str(error)
        else:
            np.testing.assert_allclose(found[~np.isnan(found)], truth[~np.isnan(found)], rtol=1e-9)


@pytest.mark.parametrize(
    "tracts",
    [
        [("01", "lh.cst", 10), ("01", "rh.unc", 4)],
        [("1", "lh.cst", 10), ("1", "rh.unc", 6), ("01", "lh.cst", 10), ("01", "rh.unc", 4)],
    ],
)
def test_a_cut_in_the_second_tract_is_refused(tmp_path, tracts):
    rows = [("subjectID", "tractID", "nodeID", "fa")]
    rows += [(who, tract, n, 0.3 + n / 50) for who, tract, nodes in tracts for n in range(nodes)]
    write(tmp_path / "derivatives/afq/nodes.csv", lines(rows, ","))
    with pytest.raises(DataError, match=r"nodes\.csv"):
        values(tmp_path, "01")
