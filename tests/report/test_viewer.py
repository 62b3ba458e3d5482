"""What brains.html needs of nilearn's HTML, and what is lost when that changes."""

import json
import re

import pytest
from nilearn import plotting

from bidsfibe.report import viewer
from simulations.saved_results import method_results, region, report, target_results

LEFT, RIGHT = (region("desikan", side, "insula", "thickness") for side in "LR")
THALAMUS, PUTAMEN = region("aseg", "L", "Thalamus"), region("aseg", "R", "Putamen")


def finding(target, *regions):
    effects = dict.fromkeys(regions, 0.4)
    return target_results(method_results(effects, "bayes"), target=target, confirmed=effects)


def test_views_share_nilearns_scripts_and_take_our_values(tmp_path, caplog):
    report(tmp_path, finding("a", LEFT, THALAMUS), finding("b", RIGHT, PUTAMEN))
    assert "nilearn" not in caplog.text, "viewer.py no longer fits nilearn's page"
    script = re.search(r"views \} = (.*);\n", (tmp_path / "brains.html").read_text())[1]
    pieces, views = (json.loads(script)[key] for key in ("pieces", "views"))
    surfaces = {key for key in views if key.endswith(("left", "right"))}
    for keys in (surfaces, views.keys() - surfaces):
        first, second = (set(views[key]) for key in keys)
        shared = sum(len(pieces[place]) for place in first & second)
        assert first != second
        assert shared > 50_000, "nilearn's tags have moved: cut its page elsewhere in viewer.py"


def test_a_view_lists_its_regions_and_opens_on_a_side_that_shows_one(tmp_path):
    sides = {"precuneus": "right", "supramarginal": "left", "fusiform": "bottom"}
    regions = [
        region("desikan", "L", name, m)
        for name, m in zip(sides, ("thickness", "area", "volume"), strict=True)
    ]
    report(tmp_path, finding("a", *regions))
    html = (tmp_path / "brains.html").read_text()
    assert "Left precuneus, thickness: effect +0.40" in html
    saved = json.loads(re.search(r"views \} = (.*);\n", html)[1])
    keys = re.findall(r'<option value="(\w+)" data-anchor', html)
    pages = ["".join(saved["pieces"][at] for at in saved["views"][key]) for key in keys]
    assert [re.search(r'menu.value = "(\w+)"', page)[1] for page in pages] == [*sides.values()]
    for page in pages:
        assert 'id="select-view"' in page and "favicon.ico" not in page
        assert 'getElementById("gl").addEventListener' not in page


class OtherPage:
    def get_standalone(self):
        return "<html>The values are elsewhere.</html>"


@pytest.mark.parametrize("view", [OtherPage(), None])
def test_a_change_in_nilearn_costs_only_the_page_of_brains(tmp_path, monkeypatch, caplog, view):
    viewer._surface_document.cache_clear()
    monkeypatch.setattr(plotting, "view_surf", lambda *_, **__: view)
    html = report(tmp_path, finding("a", LEFT)).read_text()
    assert "Confirmed regions" in html and "brains.html" not in html
    assert not (tmp_path / "brains.html").exists() and "left out of brains.html" in caplog.text
