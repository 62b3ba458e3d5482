"""The whole report: what it claims, what it hides, and how it behaves in a browser."""

import re
import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from bidsfibe.features import Feature
from bidsfibe.parallel.runner import Runner
from bidsfibe.report import wording
from bidsfibe.report.build import write_report
from bidsfibe.report.templating import answers
from bidsfibe.results import records
from bidsfibe.results import records as journal
from bidsfibe.results.store import FEATURE_COLUMNS, StudyResults
from bidsfibe.settings import Settings
from bidsfibe.tasks.base import Estimate
from bidsfibe.tasks.classification import DecisionCurve, DiagnosticAccuracy
from bidsfibe.workflows.group import _announce
from simulations.saved_results import (
    IDS,
    NO_GAIN,
    method_results,
    page_of,
    region,
    report,
    shuffles,
    target_results,
    words,
)

HOSTILE = "<script>alert(1)</script> $\\bad{$ ../=1+1 *x* \"'&\x07"
THALAMUS, INSULA = region("aseg", "L", "Thalamus"), region("desikan", "L", "insula", "thickness")
CUNEUS = region("desikan", "R", "cuneus", "thickness")
SCORES = dict.fromkeys(["r2", "mae", "mse", "pearson_r", "spearman_rho"], 0.97)
SITES = records.SiteResults(
    [
        records.SiteScore(HOSTILE, 30, SCORES),
        records.SiteScore("b", 10, SCORES | {"pearson_r": -0.2}),
    ],
    records.SiteAlone(0.3, True),
)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A report with every part, and awkward text wherever users can put it."""
    selected = {INSULA: -0.3, Feature(HOSTILE): 0.6, region("tracts", "L", HOSTILE, HOSTILE): 0.1}
    selected |= {THALAMUS: 0.4, CUNEUS: 0.2} | {Feature(f"x{n}"): 0.3 for n in range(15)}
    common = {"design": {"site": HOSTILE, "confounds": [HOSTILE]}, "exploratory": True}
    common |= shuffles(within_sites=True) | {"sites": SITES}
    fibe = method_results(
        selected,
        published_protocol=records.PublishedScores(SCORES, SCORES, 5),
        confound_leak=records.ConfoundLeak(0.0, False),
        warnings=[HOSTILE],
        **common,
    )
    search = {
        "curves": [records.SearchCurve("ridge", [1, 2, 3], [0.9, 0.5, None])],
        "model_ranking": [records.RankedModel("ridge", 0.5), records.RankedModel("lasso", 0.6)],
    }
    results = target_results(
        fibe,
        method_results({INSULA: -0.3}, "fvs", search=search, **common),
        target=HOSTILE,
        unit=HOSTILE,
        confirmed={INSULA: -0.4, THALAMUS: -0.2},
        left_out={"no value of the target": 3},
        n_participants_found=43,
        dropped={HOSTILE: "constant"},
        missing={HOSTILE: 0.1},
        notes=[HOSTILE],
    )
    return report(tmp_path_factory.mktemp("main"), results, all_figures=True)


def test_no_participant_is_named(full):
    beside = [full, full.with_name("methods.md"), full.with_name("brains.html")]
    for path in [*beside, *(full.parent / "figures").rglob("*.*")]:
        content = str(path.relative_to(full.parent)).encode() + path.read_bytes()
        assert IDS[0][4:-2].encode() not in content and bytes(full.parent) not in content, path


def test_every_figure_is_linked_is_valid_and_names_its_method(full):
    links = set(re.findall(r'href="(figures/[^"]+)"', full.read_text()))
    saved = {p.relative_to(full.parent).as_posix() for p in full.parent.glob("figures/**/*.*")}
    assert links == saved - {"figures/index.tsv"}
    for path in (full.parent / link for link in links if link.endswith(".svg")):
        text = "".join(ElementTree.parse(path).getroot().itertext())
        assert path.with_suffix(".png").exists()
        assert path.parent.name not in ("fibe", "fvs") or f"{path.parent.name.upper()} · <" in text


def test_users_text_stays_text(full):
    assert "<script>alert" not in full.read_text() + full.with_name("brains.html").read_text()
    assert r"\<script\>alert(1)\</script\> \$\\bad{\$" in full.with_name("methods.md").read_text()


def test_the_confirmed_maps_colour_confirmed_regions_only_by_effect(full):
    [folder] = full.parent.glob("figures/script*")
    left, right = (nib.load(path).agg_data() for path in sorted(folder.glob("confirmed_*.gii")))
    assert set(left) == {0, np.float32(-0.4)} and not right.any()
    first = words(full.read_text().split("Short lists")[0])
    assert "cuneus" not in first and "reach R² 0.64: 90% of" in first
    assert re.findall(r"(\w+), \w+ On its own it goes the other way", first) == ["thalamus"]


def test_published_protocol_is_optimistic_and_never_the_headline(full):
    first_screen, rest = map(words, full.read_text().split('<details class="rest">'))
    assert "0.71" in first_screen and "0.97" not in first_screen and "exploratory" in first_screen
    assert re.search(r"Optimistic The published protocol.*\(5 features\) 0\.97", rest)
    assert "43 participants found 3 left out: no value of the target 40 remain" in rest


@pytest.mark.parametrize(("confirmed", "share"), [({}, None), ({INSULA: -0.1}, 0.2)])
def test_a_thinly_spread_signal_is_called_so(tmp_path, confirmed, share):
    method = method_results({INSULA: -0.3}, others={CUNEUS: 0})
    html = page_of(target_results(method, confirmed=confirmed, share=share), tmp_path)
    assert "spread thinly" in words(html.partition("Short lists")[0])


def with_effects(results, effect, q):
    table = results.lead.candidates[FEATURE_COLUMNS].assign(effect=effect, q=q)
    ends = {"effect_low": table["effect"] - 0.1, "effect_high": table["effect"] + 0.1}
    return replace(results, effects=table.assign(**ends))


def test_own_effects_come_first_and_no_lower_region_is_called_higher(tmp_path):
    method = method_results({INSULA: -0.3}, others={CUNEUS: 0})
    results = with_effects(target_results(method, confirmed={INSULA: 0.2}), -0.3, [0.05, 0.06])
    first, _, confirmed = page_of(results, tmp_path).partition("<h3>Confirmed regions")
    assert "insula, thickness: partial r" in first and "cuneus, thickness: partial r" not in first
    assert "Lower with higher age" in first.partition("Where people differ")[0]
    confirmed = confirmed.partition("Short lists")[0]
    assert "Positive, given the others" in confirmed and "Higher" not in confirmed


def test_by_default_only_a_papers_figures_are_written(tmp_path):
    methods = [method_results({INSULA: -0.3}, name) for name in ("fibe", "fvs")]
    html = report(tmp_path, target_results(*methods, confirmed={INSULA: -0.4})).read_text()
    written = {path.stem for path in tmp_path.rglob("*.svg")}
    assert written == {"confirmed_desikan_thickness", "confirmed_effects", "predicted_observed"}
    assert len(list(tmp_path.rglob("*.gii"))) == 2 and not list(tmp_path.rglob("*.png"))
    assert "Selection frequency" not in html and not (tmp_path / "figures/age/fvs").exists()
    shown = words(html.partition('<details class="rest">')[0])
    assert re.search("Confirmed regions.*FIBE: 1 feature.*FVS: 1 feature.*What else could", shown)
    checklist = (tmp_path / "tripod_checklist.tsv").read_text()
    assert "23a\tPerformance\tR² 0.71" in checklist and "Methods" not in checklist


def test_the_log_gives_one_result_with_its_score_and_its_gain(caplog):
    about = {"design": {"clinical": ["iq"]}, "gains": {"clinical": records.Gain(0.25, [0.1, 0.4])}}
    methods = [method_results({INSULA: 0.3}, name, **about) for name in ("fibe", "fvs")]
    baseline = records.BaselineResult("clinical", "iq", {"r2": 0.46}, {"r2": [0.1, 0.8]})
    with caplog.at_level("INFO", "bidsfibe"):
        _announce(target_results(*methods, baselines=[baseline]))
    assert "0.25" in caplog.text and caplog.text.count("R² 0.71") == 1 and "FVS" not in caplog.text


def test_a_set_is_one_row_with_one_certainty(tmp_path):
    effects = {THALAMUS: 0.5, INSULA: -0.3, CUNEUS: -0.2}
    results = target_results(method_results(effects), confirmed=effects)
    table = results.confirmed.assign(set=[np.nan, 1, 1], certainty=[0.98, 0.87, 0.87])
    html = page_of(replace(results, confirmed=table), tmp_path)
    body = html.partition('class="sortable confirmed"')[2].partition("</table>")[0]
    _, single, both = map(words, body.split("<tr>")[1:])
    assert "98%" in single and both.count("87%") == 1
    assert re.match("At least one of: Left insula.*Right cuneus", both)


def test_a_finding_that_was_explained_away_colours_no_region(tmp_path):
    explained = records.OtherColumns(1, [records.Explanation("scanner", 0.5, "site", False)])
    results = target_results(method_results({INSULA: -0.3}), other_columns=explained)
    page = report(tmp_path, with_effects(results, -0.3, 0.001), all_figures=True)
    assert "Where people differ" not in page.read_text()
    assert "Given scanner , the link could be chance (p = 0.5)" in words(page.read_text())
    assert all(path.name.startswith("unsupported") for path in tmp_path.rglob("*.gii"))


def test_a_model_that_predicts_keeps_its_maps_when_all_features_do_better(tmp_path):
    method = method_results(
        {INSULA: -0.3}, gains={"all_features": records.Gain(-0.03, [-1, -0.01])}
    )
    html = page_of(target_results(method), tmp_path)
    assert "Features that suffice for FIBE (1)" in html and "all features does better" in html
    assert '<details class="unsupported"' not in html


def test_what_is_no_finding_does_not_look_like_one(tmp_path):
    results = target_results(method_results({THALAMUS: 0.5}, **NO_GAIN))
    shown, folded = (
        report(tmp_path, results, all_figures=True)
        .read_text()
        .split('<details class="unsupported">')
    )

    assert results.verdict.headline in shown and "Inconclusive" in words(shown)
    assert "thalamus" not in shown.lower() and "thalamus" in folded
    assert not (tmp_path / "brains.html").exists()
    stem = tmp_path / "figures/age/fibe/unsupported_weight_aseg_volume"
    assert "Unsupported" in stem.with_suffix(".svg").read_text()
    assert b"Unsupported" in nib.load(stem.with_suffix(".nii.gz")).header["descrip"].item()
    with Image.open(stem.with_suffix(".png")) as image:
        above_the_stamp = np.asarray(image, int)[:-50]
    assert np.ptp(above_the_stamp, axis=2).max() < 40


def test_the_lead_gives_the_error_in_the_outcomes_units():
    said = answers(target_results(method_results({INSULA: 0.3}), unit="years"))
    assert "age (in years), in 40 participants" in said["What"]
    assert "off by 6.0 years on average, against 11 by guessing" in said["How well"]
    assert list(said) == ["What", "How well", "How sure"]


def test_the_lead_answers_whether_it_is_just_the_scanner():
    def answer(**changes):
        results = target_results(method_results({INSULA: 0.3}, sites=SITES, **changes))
        return answers(results).get("Is it just the scanner?")

    tested = answer(**shuffles(within_sites=True))
    assert tested.startswith("No: ") and "site does predict the outcome (R² 0.30)" in tested
    assert answer(**NO_GAIN) is None
    centre = records.OtherColumns(1, [records.Explanation("centre", 0.4, "site", False)])
    explained = target_results(method_results({INSULA: 0.3}), other_columns=centre)
    assert answers(explained)["Is it just the scanner?"].startswith("Yes")


@pytest.mark.parametrize(
    ("interval", "answer"),
    [([0.02, 0.2], "Yes, but little."), ([-0.02, 0.03], "No."), ([-0.1, 0.2], "That")],
)
def test_the_lead_answers_whether_imaging_adds(interval, answer):
    gains = {"clinical": records.Gain(0.025, interval)}
    method = method_results({INSULA: 0.3}, design={"clinical": ["sex", "iq"]}, gains=gains)
    baselines = [
        records.BaselineResult(name, name, {"r2": score}, {"r2": [0.1, 0.8]})
        for name, score in {"clinical": 0.68, "imaging": 0.3}.items()
    ]
    text = answers(target_results(method, baselines=baselines))["Does imaging add?"]
    assert text.startswith(answer) and "0.68 from sex and iq alone" in text and "0.30" in text


def test_classes_are_named_by_their_labels(tmp_path):
    method = method_results({INSULA: -0.3}, classes=["2", "1"])
    about = {"target": "DX", "confirmed": {INSULA: -0.4}}
    html = page_of(
        target_results(method, class_labels={"1": "autism", "2": "control"}, **about), tmp_path
    )
    assert "DX: autism (n = 20) or control (n = 20)" in html and "Lower in autism" in html
    assert "Detecting “autism”" in html and ">control<" in html and "DX = " not in html
    assert "Lower in DX = 1" in page_of(target_results(method, **about), tmp_path)


def test_without_an_atlas_effects_are_a_chart(tmp_path):
    results = target_results(method_results({Feature("v1"): -0.3}), confirmed={})
    html = page_of(with_effects(results, -0.3, 0.01), tmp_path)
    assert ">v1</text>" in html.partition("Largest effects")[2].partition("</figure>")[0]


def test_what_journals_ask_for_is_shown_and_described(tmp_path):
    estimates = [Estimate(value, [0.5, 0.95]) for value in (0.81, 0.72, 0.63, 0.94, 0.15)]
    curve = DecisionCurve([0.1, 0.5], [0.3, 0.2], [0.28, -0.3])
    method = method_results(
        {INSULA: 0.3},
        classes=["control", "patient"],
        diagnostic=DiagnosticAccuracy(0.35, 0.35, *estimates, 0.23, curve),
        subgroups=[journal.SubgroupScore("sex", "F", 18, {"roc_auc": 0.66}, {})],
    )
    rows = [journal.Characteristic("sex", "n (%)", ["18 (45%)"], "F")]
    table = journal.ParticipantTable(["All"], rows)
    text = words(page_of(target_results(method, participants=table), tmp_path))
    assert re.search(r"Sensitivity .*? 81% 50% to 95% Specificity .*? 72% .*? 63% .*? 94%", text)
    for said in ("Decision curve", "sex = F (18) 0.66", "sex n (%) F 18 (45%)", "Vickers AJ"):
        assert said in text


def test_a_gain_that_decides_a_verdict_keeps_its_sign():
    assert wording.gain_span([-0.09, -0.002]) == "−0.09 to −0.002"


def test_long_names_stay_apart():
    names = [f"a_very_long_questionnaire_{part}_subscale_total_score" for part in ("one", "two")]
    assert len(set(wording.shorten_apart(names, 20))) == 2


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parents[1].glob("formats/version*/group/*/"))
)
def test_stored_results_still_give_a_report(tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "main")
    page = write_report(folder, Settings(tmp_path, tmp_path), Runner(1))
    headlines = [one.verdict.headline for one in StudyResults.load(folder).targets]
    assert headlines and all(headline in page.read_text() for headline in headlines)


def test_an_undefined_score_is_no_verdict(tmp_path):
    undefined = {"performance": {"roc_auc": None}, "intervals": {"roc_auc": None}, **NO_GAIN}
    html = page_of(target_results(method_results({}, classes=["a", "b"], **undefined)), tmp_path)
    assert "No verdict on age" in html and "times in 100" not in html
    assert not re.search(r"\b1 (feature|scan|participant|candidate|measure|time)s", words(html))


def test_a_rerun_leaves_no_figure_of_the_old_finding_but_keeps_users_files(tmp_path):
    finding = target_results(method_results({INSULA: 0.5}), confirmed={INSULA: 0.4})
    report(tmp_path, finding, all_figures=True)
    figures = tmp_path / "figures/age/fibe"
    (figures / "mine.svg").write_text("edited by hand")
    assert {path.suffix for path in figures.glob("weight_*")} == {".svg", ".png", ".gii"}
    assert (figures / "predicted_observed.png").exists() and (tmp_path / "brains.html").exists()

    (tmp_path / "age/confirmed.tsv").unlink()
    html = report(tmp_path, target_results(method_results({}, **NO_GAIN))).read_text()

    assert "Nothing stable" in html and not (tmp_path / "brains.html").exists()
    assert {path.stem for path in figures.iterdir()} == {"mine", "predicted_observed"}


def test_many_targets_get_a_table_and_overviews_of_findings_only(tmp_path):
    first, second, third = map(Feature, ("first", "second", "third"))
    html = report(
        tmp_path,
        target_results(
            method_results({first: 0.5, third: 0.1}), target="a", confirmed={first: 0.3}
        ),
        target_results(method_results({second: 0.5}, **NO_GAIN), target="b"),
        target_results(
            method_results({first: -0.5}, classes=["2", "1"]),
            target="c",
            class_labels={"1": "autism"},
            confirmed={first: -0.3},
        ),
        target_results(method_results({third: np.nan}, classes=["_x", HOSTILE, "NA"]), target="d"),
    ).read_text()

    confirmed, selected = (
        (tmp_path / f"figures/overview_{name}.svg").read_text() for name in ("confirmed", "fibe")
    )
    assert ">first<" in selected and ">third<" in selected and ">second<" not in selected
    assert ">third<" not in confirmed and ">c = autism<" in confirmed and ">(b)<" in confirmed
    first_screen = words(html.split('<section id="target-1"')[0])
    assert first_screen.count("Predicts") == 3 and "b 40 participants Inconclusive" in first_screen
    counts = re.findall(
        r">(\d+) \(\d+%\)</text>", (tmp_path / "figures/d/fibe/confusion.svg").read_text()
    )
    assert list(map(int, counts)) == [14, 0, 0, 0, 13, 0, 0, 0, 13]


@pytest.fixture
def page(browser, full):
    page, requests = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.trouble = []
    page.set_default_timeout(15_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: page.trouble.append(happening))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(full.as_uri())
    yield page
    page.close()
    assert [url for url in requests if not url.startswith(("data:", "blob:", "file:"))] == []


def test_names_lead_to_their_regions_and_back_keeps_the_tab(page, full):
    fibe, fvs = page.locator("article").all()
    page.get_by_text("Scores, charts and searches").click()
    page.get_by_role("button", name="FVS", exact=True).click()
    fvs.get_by_text("Features that suffice").click()
    fvs.get_by_role("link", name="Left insula, thickness").click()
    found = page.locator(".lists .found").first
    assert found.is_visible() and 0 < found.bounding_box()["y"] < 900
    found.hover()
    assert "Left insula, thickness: rank 1" in page.inner_text("#hover")

    fvs.get_by_role("link", name="SVG").first.click()
    page.wait_for_url("**/*.svg")
    page.go_back()
    page.locator("article").first.wait_for(state="attached")
    assert fvs.locator(".features").is_visible() and not fibe.is_visible()


def test_back_returns_to_each_link_that_led_to_one_map(page):
    links = [
        page.locator(part).get_by_role("link", name="Left insula, thickness")
        for part in (".leading", ".confirmed")
    ]
    tops = []
    for link in links:
        link.focus()
        tops.append(page.evaluate("scrollY"))
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.matches('.map')")
    for link, top in zip(links[::-1], tops[::-1], strict=True):
        page.go_back()
        link.and_(page.locator(":focus")).wait_for()
        assert page.evaluate("scrollY") == top


def test_tables_sort_and_unfold_and_print_whole(page):
    fibe, fvs = page.locator("article").all()
    page.get_by_text("Scores, charts and searches").click()
    fibe.get_by_text("Features that suffice").click()
    ranks = fibe.locator(".features tbody td:first-child:visible")
    for first in ("1", "2"):
        fibe.get_by_role("button", name=re.compile("^r( |$)")).click()
        assert ranks.all_inner_texts()[0] == first
    assert ranks.count() == 12
    page.get_by_text("The methods text").click()
    page.get_by_role("button", name="Copy text").click()
    assert page.inner_text(".copy") == "Copied"

    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert ranks.count() == 20 and fvs.is_visible()
    assert not fvs.locator(".features").is_visible()
    assert page.trouble == []


def unfolded_text_sizes(page):
    page.evaluate("for (const fold of all('main details')) fold.open = true")
    page.evaluate("for (const pane of all('.away')) pane.classList.remove('away')")
    return page.evaluate(
        "all('.drawing text').map(text => { const m = text.getScreenCTM();"
        "return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(m.a, m.b) })"
    )


def smallest_printed_points(page):
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    return min(unfolded_text_sizes(page)) * 72 / 96


def test_printed_chart_text_has_seven_points(page):
    assert smallest_printed_points(page) >= 7


LABELS_UNDER_LINES = """all('.drawing text').filter(text => {
  const box = text.getBoundingClientRect(), margin = 0.25 * box.height;
  return [...text.ownerSVGElement.querySelectorAll('path')].some(path => {
    if (getComputedStyle(path).stroke === 'none' || path.closest('defs')) return false;
    const around = path.getBoundingClientRect(), toPage = path.getScreenCTM();
    if (around.right < box.left || around.left > box.right) return false;
    if (around.bottom < box.top || around.top > box.bottom) return false;
    for (let x = box.left + 1; x < box.right - 1; x += 0.5)
      for (let y = box.top + margin; y < box.bottom - margin; y += 0.5)
        if (path.isPointInStroke(new DOMPoint(x, y).matrixTransform(toPage.inverse()))) return true;
  });
}).map(text => text.textContent)"""


def test_no_label_lies_under_a_line(page):
    unfolded_text_sizes(page)
    assert page.evaluate(LABELS_UNDER_LINES) == []


def test_on_a_phone_nothing_overflows_and_chart_text_is_readable(page):
    page.set_viewport_size({"width": 390, "height": 800})
    sizes = unfolded_text_sizes(page)
    assert len(sizes) > 100 and min(sizes) >= 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_brain_can_be_turned_and_sliced_offline(page):
    page.get_by_role("link", name="Turn and slice").click()
    page.wait_for_url("**/brains.html*")
    assert [text.split(": ")[-1] for text in page.locator("option").all_inner_texts()] == [
        "Thickness, left hemisphere · Desikan-Killiany",
        "Subcortical volume · FreeSurfer aseg",
    ]
    page.frame_locator("iframe").locator("canvas#gl").wait_for()
    page.select_option("select", index=1)
    page.frame_locator("iframe").get_by_text("Opacity").wait_for()
    canvas = page.frame_locator("iframe").locator("canvas")
    page.wait_for_timeout(200)
    pixels = np.asarray(Image.open(BytesIO(canvas.screenshot())), int)
    thalamus = (pixels[..., 2] - pixels[..., 0] > 60) & (pixels[..., 1] > 100)  # not the crosshair
    left, right = np.array_split(thalamus[:, int(0.7 * thalamus.shape[1]) :], 2, axis=1)  # axial
    assert left.sum() > 5 * right.sum() + 100
