"""--columns, the stop that asks for it, and the columns that are no brain measures."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe import files
from bidsfibe.errors import DataError, UsageError
from bidsfibe.evaluation.splits import Resampling
from bidsfibe.study.candidates import choose_candidates
from bidsfibe.study.columns.declarations import UnsettledError
from bidsfibe.study.load import load_study
from bidsfibe.study.review import find_doubts, stop_on_doubts
from bidsfibe.study.study import list_columns
from bidsfibe.workflows.check import assemble_targets
from tests.study import studies
from tests.study.studies import features, people, save

N = 90
ROIS = [f"roi{number}" for number in range(8)]
LOBES = ["insula", "cuneus", "lingual", "precuneus", "fusiform"]
REGIONS = [f"{side}h_{region}_thickness" for side in "lr" for region in LOBES]


def load(folder, tables=None, phenotype=None, columns=None, **options):
    tables = tables or [features(N, names=ROIS)]
    path = columns and save(folder / "columns.tsv", columns)
    phenotype = [people(N)] if phenotype is None else phenotype
    told = studies.settings(folder, tables, phenotype, columns=path, **options)
    return load_study(told), told


def candidates(study, told):
    chosen = choose_candidates(study.measures.features, told)[0]
    return [one.name for one, keep in zip(study.measures.features, chosen, strict=True) if keep]


def doubtful_study():
    table, ward = features(N, names=ROIS), np.resize([1, 2, 3], N)
    table["roi0"] += 4 * (ward == 2)
    table.loc[:3, "roi1"] = -1
    scores = [88] * 4 + [10 + row % 21 for row in range(N - 4)]
    more = {"ward": ward, "MoCA total": scores, "unused": scores, "gene": ["CC", "Cc", "TT"] * 30}
    return [table], [people(N, **more)]


@pytest.mark.parametrize("between", ["\t", "    "])
def test_one_stop_lists_every_doubt_and_its_lines_settle_them(tmp_path, between):
    options = {"target": ("MoCA total",), "confounds": ("ward", "gene")}
    with pytest.raises(UnsettledError, match=r"^4 columns") as stop:
        stop_on_doubts(*load(tmp_path, *doubtful_study(), **options))
    assert "unused" not in str(stop.value)
    lines = str(stop.value).split("\n\n")[1].replace("\t", between)
    study, told = load(tmp_path, *doubtful_study(), columns=lines, **options)
    stop_on_doubts(study, told)
    assert study.find("MoCA total").labels.isna().sum() == 4
    assert len(study.find("ward").as_predictor().cat.categories) == 3
    assert len(study.find("gene").labels.categories) == 3
    assert np.isnan(study.table()["roi1"]).sum() == 4


def test_only_columns_in_use_stop_a_run(tmp_path):
    study, told = load(tmp_path, *doubtful_study(), target=("age",), exclude=("roi1",))
    stop_on_doubts(study, told)
    with pytest.raises(UnsettledError, match="unused"):
        study.require("unused", "--where")
    assert not find_doubts(study, replace(told, target=("ward",), task="classification"))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(3, 8))
def test_a_rating_that_the_brain_follows_in_order_is_a_number(tmp_path_factory, seed, levels):
    rating = np.random.default_rng(seed).integers(0, levels, N)
    table = features(N, seed + 1, ROIS)
    table["roi0"] += rating**2 / levels
    folder = tmp_path_factory.getbasetemp() / "rating"
    assert not find_doubts(*load(folder, [table], [people(N, rating=rating)], target=("rating",)))


@pytest.mark.parametrize("names", [ROIS, REGIONS, ["ACC", "PCC", "SMA", "IFG", "STG", "MTG"]])
def test_columns_that_are_no_brain_measures_are_held_back_and_named(tmp_path, names):
    rng = np.random.default_rng(0)
    whole = {name: rng.integers(20, 30, N) for name in ("scan_id", "MRN", "hvlt", "avg_en")}
    table = features(N, names=[*names, "ageAtScan", "lesion_load"]).assign(**whole)
    study, told = load(tmp_path, [table])
    expected = names if names is REGIONS else [*names, "lesion_load"]
    assert candidates(study, told) == expected
    assert "'hvlt'" in choose_candidates(study.measures.features, told)[2][0]
    assert candidates(study, replace(told, include=("*",))) == expected
    assert candidates(study, replace(told, include=("hvlt",))) == ["hvlt"]
    declared = f"column,role,why\nhvlt,feature,a tract\nlesion*,covariate\n{names[0]},ignore\n"
    assert candidates(*load(tmp_path, [table], columns=declared)) == [*names[1:], "hvlt"]


def test_no_word_admits_a_column_and_the_note_gives_the_glob_that_does(tmp_path):
    tests = ["grip_left", "grip_right", "frontal_assessment_battery", "pain_intensity"]
    study, told = load(tmp_path, [features(N, names=[*REGIONS, *tests, "MMSE"])])
    assert candidates(study, told) == REGIONS
    [line] = choose_candidates(study.measures.features, told)[2]
    patterns = shlex.split(re.search("--include (.*), or", line)[1])
    assert "grip*" in patterns
    assert candidates(study, replace(told, include=tuple(patterns))) == [*REGIONS, *tests]


def test_a_majority_of_unknown_columns_stops_until_it_is_settled(tmp_path):
    study, told = load(tmp_path, [features(N, names=[*REGIONS[:3], *ROIS])])
    with pytest.raises(DataError, match=r"--include '\*' 'roi\*'"):
        candidates(study, told)
    assert candidates(study, replace(told, include=("*",))) == REGIONS[:3]
    assert candidates(study, replace(told, exclude=("roi*",))) == REGIONS[:3]


def test_a_pattern_takes_the_measure_that_it_names_and_no_total(tmp_path):
    names = ["lh_insula_area", "Left-Accumbens-area", "lh_WhiteSurfArea_area", "eTIV"]
    study, told = load(tmp_path, [features(N, names=names)])
    for include, expected in {
        ("*area",): names[:1],
        ("*_area*",): names[:1],
        ("*accumbens*",): names[1:2],
        ("*",): names[:2],
        ("*", "eTIV"): [*names[:2], "eTIV"],
    }.items():
        assert candidates(study, replace(told, include=include)) == expected
    with pytest.raises(UsageError, match="only totals"):
        candidates(study, replace(told, include=("*tiv",)))


def test_the_same_people_get_the_same_folds_whatever_is_included(tmp_path):
    names = [f"roi{number}" for number in range(40)]
    table = features(N, names=names)
    table.loc[1, names] = table.loc[0, names] + np.random.default_rng(0).normal(0, 0.01, 40)
    folds = []
    for include in ((), ("roi1", "roi2")):
        [data], _ = assemble_targets(*load(tmp_path, [table], target=("age",), include=include))
        assert data.groups[0] == data.groups[1]
        folds.append([split.test.tolist() for split in Resampling().splits(data)])
    assert folds[0] == folds[1]


def test_an_unknown_column_on_another_scale_than_a_series_is_held_back(tmp_path):
    table = features(N, names=[*ROIS, "marker", "recall"])
    assert candidates(*load(tmp_path, [table.assign(recall=table.recall * 20)])) == [
        *ROIS,
        "marker",
    ]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.permutations(range(N)), st.sampled_from([1e-3, 7.3, 1e4]), st.sampled_from("PxS"))
def test_order_ids_and_scale_change_nothing(tmp_path_factory, order, scale, letter):
    folder = tmp_path_factory.getbasetemp() / "invariance"
    (table,), (phenotype,) = doubtful_study()
    table = table.drop(columns="roi1").assign(MMSE=phenotype["MoCA total"])
    options = {"target": ("MoCA total",), "confounds": ("ward", "gene")}
    before, told = load(folder, [table], [phenotype], **options)
    ids = [f"{letter}{row}" for row in order]
    measures = table.filter(like="roi").columns
    table[measures] *= scale
    tables = (one.assign(participant_id=ids).iloc[list(order)] for one in (table, phenotype[::1]))
    after, _ = load(folder, [next(tables)], [next(tables)[::-1]], **options)
    assert find_doubts(after, told) == find_doubts(before, told)
    assert candidates(after, told) == candidates(before, told) == list(measures)
    np.testing.assert_array_equal(after.find("age").numbers[order], before.find("age").numbers)
    np.testing.assert_allclose(after.table()["roi0"][order], scale * before.table()["roi0"])


def test_zeros_are_missing_only_where_they_cannot_be_true(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.uniform(3, 15, N) * (rng.random(N) < 0.4)
    table = features(N, names=ROIS).assign(hematoma_thickness=size, lh_precentral_volume=size)
    table["lh_insula_thickness"] = [0] * 20 + [*rng.normal(2.5, 0.1, N - 20)]
    study, told = load(tmp_path, [table], target=("age",), include=("*", "roi*"))
    assert study.table().isna().sum().to_numpy()[-3:].tolist() == [0, 0, 20]
    assert [doubt.column for doubt in find_doubts(study, told)] == ["lh_precentral_volume"]
    study, told = load(tmp_path, [table], columns="column\tmissing\nlh_*\tnone\n")
    assert study.table().notna().all(axis=None)
    assert not find_doubts(study, told)


@pytest.mark.parametrize("n_zeros", [N, N // 2])
def test_a_second_spelling_of_a_region_fills_the_zeros_of_the_first(tmp_path, n_zeros):
    table = features(N)
    volume, is_new = 2000 * table["a"], np.arange(N) < n_zeros
    table["Left-Thalamus-Proper"], table["Left-Thalamus"] = volume * ~is_new, volume * is_new
    found = load(tmp_path, [table])[0].table().filter(like="Thalamus")
    np.testing.assert_allclose(found, volume.to_frame())


def test_columns_outranks_the_sidecar_which_outranks_the_name(tmp_path):
    table = features(N, names=["Left-Amygdala", "Right-Amygdala", "Left-Caudate", "hip"])
    units = {"Left-Amygdala": {"Units": "cm^3"}, "Right-Amygdala": {"Units": "ml"}}
    save(tmp_path / "f0.json", json.dumps(units))
    save(tmp_path / "p0.json", json.dumps({"age": {"Units": "Month"}}))
    declared = (
        "Column;Unit;Name\nRight-*;voxels\nhip;;aseg_L_Hippocampus_volume\np0:skull;mm3;tiv\n"
    )
    study, _ = load(tmp_path, [table], [people(N, skull=np.arange(N) + 1e6)], declared)
    assert [one.unit for one in study.measures.features] == ["mL", "voxels", "mm³", "mm³"]
    assert study.measures.features[-1].region == "Hippocampus"
    assert (study.find("age").unit, study.find("tiv").unit) == ("months", "mm³")


def test_stacked_tables_in_different_units_are_refused(tmp_path):
    table = features(N, names=["Left-Amygdala", "b"])
    later = table[40:].assign(**{"Left-Amygdala": table["Left-Amygdala"] * 1000})
    assert list(load(tmp_path, [table[:40], later])[0].measures.faults) == ["Left-Amygdala"]
    for name, unit in (("p0", "years"), ("p1", "months")):
        save(tmp_path / f"{name}.json", json.dumps({"age": {"Units": unit}}))
    with pytest.raises(DataError, match="one unit"):
        load(tmp_path, phenotype=[people(N)[:40], people(N)[40:]])[0].find("age")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age\tnumber\n", "must be a header"),
        ("column\trol\nage\tid\n", "must be a header"),
        ("column\ttype\nage\tfloat\n", "Line 2 .* number, category"),
        ("column\ttype\nagee\tnumber\n", "Did you mean 'age'"),
        ("column,missing\nage,-1,-3\n", "with ';'"),
        ("column\tmissing\nage\t-1, -3\n", "with ';'"),
        ("column\tmissing\nage\t998,999\n", "with ';'"),
        ("column\tname\nroi0\tmy region\n", "standard name"),
    ],
)
def test_a_faulty_columns_file_is_explained(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, columns=text)


def test_the_written_columns_give_the_same_study(tmp_path):
    def table(header, seed):
        names = ["Left-Amygdala", "eTIV", *REGIONS, "=1+1", "x[0]"]
        return features(N, seed, names).rename(columns={"participant_id": header})

    tables = [table("Measure:volume", 0), table("Measure:mean", 1).iloc[:, :2]]
    tables[0].iloc[:2, 3], tables[0].iloc[5, 4] = -9999, 0
    dx, group = ["ALS", "als", "HC"] * 30, [1, 2, 3] * 29 + [999] * 3
    phenotype = [people(N, dx=dx, group=group, family_id=np.arange(N) // 2)]
    options = {"target": ("dx", "group"), "confounds": ("age", "tiv")}
    first, told = load(tmp_path, tables, phenotype, **options)
    assert not find_doubts(first, told)
    files.write_tsv(tmp_path / "written.tsv", listed := list_columns(first))
    written = (tmp_path / "written.tsv").read_text()
    second, again = load(tmp_path, tables, phenotype, written, **options)
    assert not find_doubts(second, again)
    pd.testing.assert_frame_equal(list_columns(second), listed)
    pd.testing.assert_frame_equal(second.table(), first.table())
    assert second.measures.features == first.measures.features
    assert candidates(second, again) == candidates(first, told)
    for name in ("dx", "group", "age"):
        assert second.find(name).as_predictor().equals(first.find(name).as_predictor())
