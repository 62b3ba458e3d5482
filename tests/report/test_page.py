"""The whole report: what it claims, what it hides, and how it behaves in a browser."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from bidsfibe.features import Feature
from bidsfibe.parallel.runner import Runner
from bidsfibe.report import claims, wording
from bidsfibe.report.build import write_report
from bidsfibe.report.saved import load_study
from bidsfibe.settings import Settings
from tests.report.saved_results import (
    IDS,
    VALUE_SCORES,
    region,
    report,
    save_result,
    save_study,
    verdict,
)

HOSTILE = "<script>alert(1)</script> $\\bad{$ ../=1+1 *x* \"'&\x07"
THALAMUS = {region("aseg", "L", "Thalamus"): 0.5}
INSULA = region("desikan", "L", "insula", "thickness")


def words(html):
    return " ".join(re.sub(r"<(style|script|svg)\b.*?</\1>|<[^>]+>", " ", html, flags=re.S).split())


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A report with every part, and awkward text wherever users can put it."""
    folder = tmp_path_factory.mktemp("main")
    selected = {INSULA: -0.3, Feature(HOSTILE): 0.6, region("tracts", "L", HOSTILE, HOSTILE): 0.1}
    scores = dict.fromkeys(VALUE_SCORES, 0.97)
    common = {
        "verdict": verdict(True, basis="permutation"),
        "permutation": {"n": 99, "p_value": 0.01, "p_value_corrected": 0.02}
        | {"null": [None, *np.linspace(-0.2, 0.1, 98)]},
        "design": {"site": HOSTILE, "confounds": [HOSTILE]},
        "exploratory": True,
    }
    save_result(
        folder,
        selected,
        HOSTILE,
        published_protocol={"performance": scores, "shuffled": scores, "n_selected": 5},
        sites={"site_alone": {"score": 0.3, "predicts": True}}
        | {"scores": [{"site": HOSTILE, "n": 9, "performance": scores}]},
        confound_leak={"score": 0.0, "leaks": False},
        gains={"covariates": {"value": 0.01, "interval": [-0.1, 0.1]}},
        warnings=[HOSTILE],
        **common,
    )
    search = {
        "curves": [{"label": "ridge", "sizes": [1, 2, 3], "losses": [0.9, 0.5, None]}],
        "model_ranking": [{"model": "ridge", "loss": 0.5}, {"model": "lasso", "loss": 0.6}],
    }
    save_result(folder, {INSULA: -0.3}, HOSTILE, "fvs", search=search, **common)
    about = {
        "dropped": dict.fromkeys([HOSTILE, *"abcdefghijklmnopqrs"], "constant"),
        "missing": {HOSTILE: 0.1},
        "notes": [HOSTILE],
    }
    return report(folder, left_out={"no value of the target": 3}, **about)


def test_no_participant_is_named(full):
    shared = [full, full.with_name("methods.md"), *(full.parent / "figures").rglob("*.*")]
    for path in shared:
        content = str(path.relative_to(full.parent)).encode() + path.read_bytes()
        assert not any(name.removeprefix("sub-").encode() in content for name in IDS), path
    assert str(full.parent) not in full.read_text()


def test_every_figure_is_linked_and_is_valid_svg_and_png(full):
    links = set(re.findall(r'href="(figures/[^"]+)"', full.read_text()))
    saved = {p.relative_to(full.parent).as_posix() for p in full.parent.glob("figures/**/*.*")}
    assert links == saved - {"figures/index.tsv"}
    for name in (link for link in links if link.endswith(".svg")):
        ElementTree.parse(full.parent / name)
        assert name.replace(".svg", ".png") in links


def test_users_text_stays_text(full):
    assert "<script>alert" not in full.read_text()
    assert r"\<script\>alert(1)\</script\> \$\\bad{\$" in full.with_name("methods.md").read_text()


def test_first_screen_says_what_else_could_explain_a_result(full):
    first_screen = full.read_text().split('<section id="target-1"')[0]
    assert "FIBE add nothing clear to the covariates. Site alone predicts" in first_screen
    assert "leak" not in words(first_screen)


def test_published_protocol_is_optimistic_and_never_the_headline(full):
    first_screen, rest = full.read_text().split('<section id="target-1"')
    assert "0.71" in words(first_screen) and "0.97" not in words(first_screen)
    assert "Exploratory" in first_screen and "p is 0.020 for FIBE" in first_screen
    assert re.search(r"Optimistic The published protocol.*0\.71 0\.97 0\.97", words(rest))
    assert "43 participants found 3 left out" in words(rest)


@pytest.mark.parametrize(
    ("judged", "headline"),
    [(verdict(False), "Nothing predicts age"), (verdict(True, True), "worse than all features")],
)
def test_what_is_no_finding_does_not_look_like_one(tmp_path, judged, headline):
    save_result(tmp_path, THALAMUS, verdict=judged)
    html = report(tmp_path).read_text()

    shown, folded = html.split('<details class="unsupported">')
    assert headline in words(shown) and "no claim of significance" in words(shown)
    assert "thalamus" not in shown.lower() and "thalamus" in folded
    stem = tmp_path / "figures/age/fibe/unsupported_weight_aseg_volume"
    assert "Unsupported" in stem.with_suffix(".svg").read_text()
    assert b"Unsupported" in nib.load(stem.with_suffix(".nii.gz")).header["descrip"].item()
    with Image.open(stem.with_suffix(".png")) as image:
        above_the_stamp = np.asarray(image, int)[:-50]
    assert np.ptp(above_the_stamp, axis=2).max() < 40


ABOVE, AROUND = [0.1, 0.4], [-0.1, 0.4]


@pytest.mark.parametrize(
    ("all_features", "covariates", "keep", "ending"),
    [
        (ABOVE, AROUND, [], "but all features together do."),
        (AROUND, ABOVE, [], "No selection clearly predicts age, but the covariates do."),
        (ABOVE, ABOVE, [], "but all features together and the covariates do."),
        (AROUND, AROUND, [], "Nothing predicts age clearly better than chance."),
        (ABOVE, ABOVE, ["sex"], "Nothing predicts age clearly better than the covariates."),
        (AROUND, None, [], "No selection clearly predicts age."),
    ],
)
def test_the_headline_owns_up_to_what_baselines_predict(
    tmp_path, all_features, covariates, keep, ending
):
    given = {"baselines": {"covariates": {"r2": 0.2}}, "parameters": {"keep": keep}}
    save_result(tmp_path, THALAMUS, verdict=verdict(False), **given)
    save_study(tmp_path)
    [target] = load_study(tmp_path).targets
    ridge = {"method": "none", "model": "ridge", "interval": all_features}
    target.comparison["entries"].append(ridge)
    if covariates:
        target.results[0].saved["baseline_intervals"] = {"covariates": covariates}
    assert claims.headline(target).endswith(ending)


def test_a_gain_that_decides_a_verdict_keeps_its_sign():
    assert wording.gain_span([-0.09, -0.002]) == "−0.09 to −0.002"


@pytest.mark.parametrize("stored", sorted(Path(__file__).parents[1].glob("formats/version*")))
def test_stored_results_still_give_a_report(tmp_path, stored):
    folder = shutil.copytree(stored / "group/main", tmp_path / "main")
    page = write_report(folder, Settings(tmp_path, tmp_path), Runner(1))
    assert "Selected features predict score." in page.read_text()


def test_an_undefined_score_is_no_verdict(tmp_path):
    undefined = {"verdict": verdict(False), "performance": {"roc_auc": None}}
    save_result(tmp_path, THALAMUS, classes=["a", "b"], **undefined)
    save_study(tmp_path)
    assert claims.headline(*load_study(tmp_path).targets).startswith("No verdict on age")


def test_the_cap_is_a_quiet_note_and_each_ridge_has_its_penalty(tmp_path):
    search = {"cap_hit": True, "hyperparameters": {"ridge": {"alpha": [3.16227766, 100.0]}}}
    save_result(
        tmp_path, {Feature("a"): 0.5}, search=search, n_features=1, folds=[{"n_selected": 1}]
    )
    html = report(tmp_path).read_text()

    assert 'class="warnings"' not in html
    assert "limit of 50 features" in words(html).partition("Selected is the share")[2]
    assert not re.search(r"\b1 (feature|scan|participant|candidate|time)s", words(html))
    assert "alpha 3.16, 100 (one for each voting fold)" in words(html)


def test_a_rerun_leaves_no_figure_of_the_old_finding_but_keeps_users_files(tmp_path):
    save_result(tmp_path, THALAMUS)
    report(tmp_path)
    figures = tmp_path / "figures/age/fibe"
    (figures / "mine.svg").write_text("edited by hand")
    assert list(figures.glob("weight_*"))

    save_result(tmp_path, {}, verdict=verdict(False), stability={"nogueira": None})
    html = report(tmp_path).read_text()

    assert "Nothing stable was selected for age." in html
    assert {path.stem for path in figures.iterdir()} == {"mine", "predicted_observed"}


def test_many_targets_get_a_table_and_an_overview_of_findings_only(tmp_path):
    save_result(tmp_path, {Feature("first"): 0.5}, "a")
    save_result(tmp_path, {Feature("second"): 0.5}, "b", verdict=verdict(False))
    save_result(tmp_path, {Feature("first"): -0.5}, "c", classes=["1", "2"])
    save_result(tmp_path, {Feature("third"): np.nan}, "d", classes=["_x", HOSTILE, "NA"])
    first_screen = report(tmp_path).read_text().split('<section id="target-1"')[0]

    overview = (tmp_path / "figures/overview_fibe.svg").read_text()
    assert ">first<" in overview and ">third<" in overview and ">second<" not in overview
    assert words(first_screen).count("Predicts") == 3 and "Not shown to predict" in first_screen
    counts = re.findall(r">(\d+)</text>", (tmp_path / "figures/d/fibe/confusion.svg").read_text())
    assert list(map(int, counts)) == [14, 0, 0, 0, 13, 0, 0, 0, 13]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(full):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        trouble, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(happening))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(full.as_uri())
        fibe, fvs = page.locator("article").all()

        fibe.locator("g:has(> title)", has_text="Left insula, thickness").first.hover()
        assert "Left insula, thickness: rank 1" in page.inner_text("#hover")

        ranks = fibe.locator(".features tbody td:first-child")
        for order in (["1", "3", "2"], ["2", "3", "1"]):
            fibe.get_by_role("button", name=re.compile("^r( |$)")).click()
            assert ranks.all_inner_texts() == order

        fibe.get_by_role("button", name="Selection frequency").click()
        assert [pane.is_visible() for pane in fibe.locator(".maps").all()] == [False, True]
        page.get_by_role("button", name="FVS", exact=True).first.click()
        assert fvs.is_visible() and not fibe.is_visible()
        page.get_by_role("button", name="Copy text").click()
        assert page.inner_text(".copy") == "Copied"

        page.get_by_text("Columns that are not candidates").click()
        rows = page.locator("#data tbody tr:visible")
        assert rows.count() == 12
        page.get_by_role("button", name="Show all 20 rows").click()
        assert rows.count() == 20

        page.set_viewport_size({"width": 380, "height": 800})
        fvs.locator(".maps svg + svg").first.wait_for()  # the right hemisphere, under the left
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        page.emulate_media(media="print")
        assert fibe.is_visible() and fvs.is_visible()
        browser.close()
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [full.as_uri()]
