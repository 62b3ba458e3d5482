import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsfibe.errors import DataError
from bidsfibe.study.columns.declarations import Declaration
from bidsfibe.study.columns.variable import read_variable

nan = np.nan


def read(cells, name="x", **declared):
    return read_variable(name, list(map(str, cells)), "row {}".format, ".", Declaration(**declared))


@pytest.mark.parametrize(
    ("cells", "numbers", "note"),
    [
        (["1", "n/a", "NA", "", "none", "2.5"], [1, nan, nan, nan, nan, 2.5], None),
        (["70", "89+"], [70, 89], "89+"),
        (["100", "-9999", "120", "-999"], [100, nan, 120, nan], "-9999"),
        (["20", "70", "998", "999"], [20, 70, nan, nan], "998 and 999"),
        (["1", "2", "999"], [1, 2, nan], "999"),
        (["-999", "-1500", "800"], [-999, -1500, 800], None),
        (["1", "inf", "-Infinity"], [1, nan, nan], "infinity"),
        (["2,5", "3", "−1,25"], [2.5, 3, -1.25], None),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12], None),
        (["1.234,5", "1.234", "1 200,25"], [1234.5, 1234, 1200.25], None),
        (["#NV", "#WERT!", "Err:502", ".a", "not done", "–2"], [nan] * 5 + [-2], None),
        (["$1,200.50", "$900.00", "$15.25"], [1200.5, 900, 15.25], None),
        (["28/30", "30/30", "9/30"], [28, 30, 9], None),
        (["70", "90 or older"], [70, 90], "90 or older"),
        (["20", "30", "98"], [20, 30, 98], None),
        (["0", "2", "14", "-1", "-9"], [0, 2, 14, -1, -9], None),
        (["-1", "1"], [-1, 1], None),
        (["1", "2", "3", "9"], [1, 2, 3, 9], None),
        (["25 years", "30 years", "41 Years"], [25, 30, 41], None),
    ],
)
def test_numbers(cells, numbers, note):
    variable = read(cells)
    np.testing.assert_array_equal(variable.numbers, numbers)
    assert not variable.categorical
    assert note in variable.notes[0] if note else not variable.notes


@pytest.mark.parametrize(
    "values",
    [
        [95, 97, 98, 99, 100],
        [5, 10, 20, 97, 98, 99],  # percentages
        [5, 25, 77, 99],
        [10, 40, 120, 998],  # a skewed laboratory value
        [-1, 1, 2],  # changes
        [-1, 2, 3, 4, 6, 8],
        [-9, -1, 5, 6, 8, 11, 12],
        [-9, -1, 0, 1, 2],
        [-88, -77, 20, 60, 100],
        [-1, 0.5, 0.7, 1, 1.5, 2],  # z-scores
        [0, 1, 9],  # microbleeds
    ],
    ids=str,
)
def test_true_values_that_resemble_codes_stay(values):
    assert read(values).numbers.tolist() == values


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (range(30, 300, 3), [999]),
        (range(20, 60), [-3, -1]),
        (range(16), [-4]),
        (range(16), [-1]),
        (range(10, 31), [88]),
        (range(61), [995, 996, 997, 998]),
        (range(300, 3000, 70), [9999]),
        (range(4), [97, 98, 99]),
        (range(20, 31), [555] * 3),
        (range(20, 31), [0] * 3),
        (range(20, 70), [-1, 99, 99, 99]),
        ([1, 2], [9]),
        ([0, 1], [9]),
    ],
    ids=str,
)
def test_a_doubtful_code_is_asked_about_and_settled_either_way(values, codes):
    cells = [*values, *values, *codes]
    (doubt,) = read(cells).doubts
    assert doubt.proposal == ";".join(map(str, sorted({*codes})))
    missing = read(cells, missing=tuple(doubt.proposal.split(";")))
    np.testing.assert_array_equal(missing.numbers, [*values, *values, *[nan] * len(codes)])
    kept = read(cells, missing=("none",))
    assert kept.numbers.tolist() == cells
    assert not missing.doubts + kept.doubts


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(70, 9, 200).clip(18, 104).round(),  # ages
        lambda rng: rng.normal(100, 15, 60).round(),
        lambda rng: rng.normal(0, 3, 60).round(),  # changes
        lambda rng: 30 - rng.poisson(2, 100),  # a ceiling
        lambda rng: rng.integers(1, 100, 300),  # percentiles
        lambda rng: rng.integers(0, 11, 40),
        lambda rng: rng.uniform(3, 15, 100) * (rng.random(100) < 0.4),
    ],
)
def test_ordinary_scores_raise_no_doubt(draw):
    assert not any(read(draw(np.random.default_rng(seed))).doubts for seed in range(30))


def test_none_keeps_what_the_rules_would_take_and_other_codes_add_to_them():
    cells = [*range(20), -1, -9999]
    assert read(cells, missing=("none",)).codes == ()
    assert read(cells, missing=("-1",)).labels.isna().sum() == 2
    assert read(cells, missing=("none", "-1")).numbers[-1] == -9999
    assert list(read(["EU", "NA", "n/a"], missing=("none",)).labels.categories) == ["EU", "NA"]
    assert read([1.5, "refused", 2], missing=("refused",)).labels.isna().sum() == 1


def test_days_may_be_negative_but_an_age_may_not():
    cells = [-1, -7, *range(30, 90)]
    assert not read(cells, unit="days").doubts
    assert read(cells, "age", unit="years").doubts


@pytest.mark.parametrize("code", [9, 99, 999])
def test_the_code_of_a_site_is_a_label(code):
    cells = [1, 2, code] * 4
    for site in (
        read(cells, "Scanner"),
        read(cells, type="category"),
        read(cells, levels={"1": "Bonn", "2": "Ulm", str(code): "Kiel"}),
        read_variable("x", list(map(str, cells)), str, as_labels=True),
    ):
        assert list(site.as_predictor().cat.categories) == ["1", "2", str(code)]
        assert not site.doubts


def test_a_numbered_diagnosis_has_classes_and_may_have_codes():
    diagnosis = read([1, 2, 3, 999], "diagnosis")
    assert diagnosis.categorical
    assert diagnosis.codes == ("999",)
    assert not read([1, 2, 3], "diagnosis", type="number").categorical


def test_categories_that_differ_only_by_case():
    assert len(read(["AA", "Aa", "aa"] * 5).labels.categories) == 3
    assert len(read(["F", "T", "N"] * 5).labels.categories) == 3
    alleles = ["CC", "Cc", "TT"] * 5
    assert read(alleles).doubts[0].proposal == "category"
    assert len(read(alleles, type="category").labels.categories) == 3
    assert len(read(alleles, levels=dict.fromkeys(alleles, "allele")).labels.categories) == 3
    for cells in (["control", "Control", "ALS"] * 5, ["HC"] * 9 + ["hc", "AD"], [*"MmF"] * 5):
        merged = read(cells)
        assert (len(merged.labels.categories), merged.doubts) == (2, ())
        assert "--columns" in merged.notes[0]


def test_a_predictor_with_thousands_of_categories_is_refused():
    with pytest.raises(DataError, match="2,000 categories"):
        read([f"Z{row // 2}" for row in range(4000)]).as_predictor()


@pytest.mark.parametrize(
    ("name", "first"), [("haematoma_thickness", 0), ("lh_insula_thickness", nan)]
)
def test_only_the_cortex_cannot_have_a_thickness_of_zero(name, first):
    np.testing.assert_array_equal(read_variable(name, ["0", "2.5"], str).numbers, [first, 2.5])


@pytest.mark.parametrize("cells", [["1,234", "987"], ["2.13", "2,345"], ["2,5", "2.134"]])
def test_a_separator_that_could_be_either_is_refused(cells):
    with pytest.raises(DataError, match="thousands"):
        read(cells)


def test_a_stray_word_is_named_with_its_place():
    with pytest.raises(DataError, match=r"'refused' \(row 2\)"):
        read(["20", "31", "refused", "45"]).as_predictor()


def test_spellings_of_a_category_are_one():
    assert list(read(["M", "m", "male", "Female", "f"]).labels) == ["M", "M", "M", "F", "F"]
    labels = read(["ALS", "als", "ALS", "Zu\u0308rich", "Zürich", "-9999"]).labels
    assert labels.value_counts().to_dict() == {"ALS": 3, "Zürich": 2}


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["yes", "Y", "1", "no", "0.0", "F", "yes", "no"], "yes yes yes no no no yes no"),
        (["1", "1", "0", "0", "no"], "1 1 0 0 0"),
        (
            ["Démence", "Démence", "demence", "mild-AD", "mild-AD", "Mild_AD"],
            "Démence " * 3 + "mild-AD " * 3,
        ),
        (["+", "-"], "+ -"),
        (["A+", "A-", "N", "F"], "A+ A- N F"),
        (["<65", ">=65"], "<65 >=65"),
        (["M", "F", "99"], "M F nan"),
        (["2a", "2b", "2c", "98", "99"], "2a 2b 2c 98 99"),
    ],
)
def test_categories(cells, labels):
    assert list(map(str, read(cells).as_predictor())) == labels.split()


@pytest.mark.parametrize(
    ("cells", "word"),
    [
        (["M", "F", "F", "1"], "'M'"),
        ([*(f"{n} years" for n in range(5)), "9 months"], "'9 months'"),
    ],
)
def test_two_codings_in_one_column_are_named(cells, word):
    with pytest.raises(DataError, match=word):
        read(cells).as_predictor()


def test_bands_are_ordered():
    variable = read(["36+", "5-9", "22 – 25", "22-25", "<5", "10-21"])
    assert list(variable.labels.categories) == ["<5", "5-9", "10-21", "22-25", "36+"]
    assert variable.as_predictor().tolist() == [36, 7, 23.5, 23.5, 5, 15.5]
    assert read(["10-19 years", "0", "1-9 years"]).as_predictor().tolist() == [14.5, 0, 5]


def test_levels_make_codes_classes_unless_they_only_annotate():
    assert read(["1.0", "2", "3"], levels={"1": "a", "2": "b", "3": "c"}).categorical
    assert not read(["0", "12", "30", "41"], levels={"0": "no symptoms"}).categorical
    coded = read(["0", "1", "-1"], levels={"0": "no", "1": "yes", "-1": "Unknown"})
    assert coded.labels.isna().tolist() == [False, False, True]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("019.,-+<e mM%'²_", max_size=6).map(str.strip), max_size=8))
def test_any_cells_give_one_value_each_or_an_error(cells):
    try:
        predictor = read(cells).as_predictor()
    except DataError as error:
        assert "'x'" in str(error)
    else:
        assert len(predictor) == len(cells)
        assert predictor.dtype == "category" or not np.isinf(predictor).any()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.integers(-(10**9), 10**9).map(lambda n: n + 0.25), min_size=3, max_size=6, unique=True
    ),
    st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]),
    st.sampled_from("-−–"),
)
def test_numbers_of_any_locale_come_back(values, marks, minus):
    cells = [f"{value:,}".translate(str.maketrans(",.-", marks + minus)) for value in values]
    assert read(cells).numbers.tolist() == values


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(18, 110), min_size=2, max_size=30), st.sampled_from([-9999, -999, 9999])
)
def test_a_code_is_the_only_value_that_goes_missing(ages, code):
    ages = [20, 70, *ages]
    np.testing.assert_array_equal(read([*map(str, ages), str(code)]).numbers, [*ages, nan])
