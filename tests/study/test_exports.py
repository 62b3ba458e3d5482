"""A consortium's tables load with their own ids, visits, codes and choice of atlas."""

import numpy as np
import pandas as pd
import pytest

from bidsfibe import files
from bidsfibe.study.review import find_doubts
from bidsfibe.study.study import list_columns
from tests.study.test_columns import candidates, load

N = 30


def volumes(*names):
    rng = np.random.default_rng(0)
    return {name: rng.normal(3000, 300, N).round() for name in names}


def test_adni(tmp_path):
    scans = pd.DataFrame({"RID": np.arange(N) // 2, "VISCODE2": ["m06", "sc"] * 15, "STATUS": 1})
    scans = scans.assign(
        OVERALLQC=["Pass"] * 29 + ["Fail"], **volumes("ST29SV", "ST88SV", "ST10CV")
    )
    scans.loc[0, "ST29SV"] = -4
    scores = scans[["RID"]].assign(VISCODE2=["m06", "bl"] * 15, TOTAL13=[-1, *range(1, N)])
    scores["DX"] = ["-4", *["CN", "MCI"] * 14, "CN"]
    study, told = load(tmp_path, [scans], [scores], target=("TOTAL13", "DX"))
    assert not find_doubts(study, told)
    assert candidates(study, told) == ["ST29SV", "ST88SV"]
    assert study.ids["session_id"][:2].tolist() == ["ses-bl", "ses-m06"]
    np.testing.assert_array_equal(study.find("TOTAL13").numbers[:4], [1, np.nan, 3, 2])
    assert list(study.find("DX").labels.categories) == ["CN", "MCI"]
    assert (len(study.ids), np.isnan(study.table()["ST29SV"]).sum()) == (N - 1, 1)

    declared = "column,role,missing\nOVERALLQC,ignore\nTOTAL13,,none\n"
    study, _ = load(tmp_path, [scans], [scores], declared)
    assert (len(study.ids), study.find("TOTAL13").numbers.min()) == (N, -1)


def test_uk_biobank(tmp_path):
    thalamus = {"first": "25011", "aseg": "26558"}
    fields = [f"{field}-{visit}.0" for field in thalamus.values() for visit in (2, 3)]
    ages = {"21003-2.0": np.arange(N) + 45, "21003-3.0": np.arange(N) + 47}
    table = pd.DataFrame({"eid": np.arange(N) + 10**6, **ages, **volumes(*fields)})
    study, told = load(tmp_path, [table], [], target=("ukb21003",))
    assert not find_doubts(study, told)
    assert candidates(study, told) == ["ukb26558"]
    assert study.find("ukb21003").numbers[:2].tolist() == [45, 47]
    assert candidates(*load(tmp_path, [table], [], atlas=("first",))) == ["ukb25011"]

    files.write_tsv(tmp_path / "written.tsv", list_columns(study))
    again, told = load(tmp_path, [table], [], (tmp_path / "written.tsv").read_text())
    assert candidates(again, told) == ["ukb26558"]
    pd.testing.assert_frame_equal(again.table(), study.table())


@pytest.mark.parametrize("gap", ["", "NA", "."])
@pytest.mark.parametrize("seed", range(4))
def test_uk_biobank_s_visits_are_reshaped_as_by_pandas(tmp_path, seed, gap):
    rng = np.random.default_rng(seed)
    names = ["26558-2.0", "26558-3.0", "26559-3.0", "26559-2.0", "26560-2.0", "26561-3.0"]
    table = pd.DataFrame(volumes(*rng.permutation(names))).mask(rng.random((N, 6)) < 0.5)
    study, _ = load(tmp_path, [table.to_csv(index_label="eid", na_rep=gap)], [])
    table.columns = pd.MultiIndex.from_tuples([(f"ukb{n[:5]}", n[6]) for n in table])
    expected = table.stack().dropna(how="all").sort_index()
    assert study.measures.scans == [(str(who), f"ses-{when}") for who, when in expected.index]
    np.testing.assert_array_equal(study.table()[expected.columns], expected)
