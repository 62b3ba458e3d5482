import matplotlib.pyplot as plt
import numpy as np
import pytest

from bidsfibe.report import notebook
from simulations.saved_results import method_results, region, shuffles, target_results

INSULA, THALAMUS = region("desikan", "L", "insula", "thickness"), region("aseg", "L", "Thalamus")
METHOD = method_results({INSULA: -0.3, THALAMUS: 0.5}, **shuffles())
RESULTS = target_results(METHOD, target="<b>$a^$", confirmed={INSULA: -0.4})


@pytest.fixture
def axes():
    figure, axes = plt.subplots()
    yield axes
    figure.canvas.draw()
    plt.close(figure)


def test_the_summary_has_the_verdict_scores_and_confirmed_features():
    html = notebook.summary_html(RESULTS)
    assert "predict &lt;b&gt;" in html and "0.62 to 0.83" in html and "−0.40" in html
    assert "Left insula, thickness" in html and "thalamus" not in html


def test_predictions_are_drawn_in_data_coordinates_on_the_given_axes(axes):
    assert notebook.plot_predictions(RESULTS, "fibe", axes) is axes
    [points] = [line for line in axes.lines if line.get_marker() == "o"]
    fives = np.sort(RESULTS.lead.predictions["observed"]).reshape(-1, 5)
    np.testing.assert_allclose(points.get_xdata(), fives.mean(axis=1))


def test_confirmed_effects_and_selection_frequencies(axes):
    notebook.plot_confirmed(RESULTS, ax=axes)
    assert axes.collections[0].get_offsets().tolist() == [[-0.4, 0]]
    notebook.plot_selection(RESULTS, ax=axes)
    assert [bar.get_width() for bar in axes.patches] == [0.8, 0.8]


def test_plots_say_what_is_missing(axes):
    plain = target_results(method_results({INSULA: 0.3}))
    assert "No confirmed feature" in notebook.plot_confirmed(plain, ax=axes).texts[0].get_text()
    assert notebook.plot_permutation(RESULTS, ax=axes).lines[-1].get_xdata()[0] == 0.71


def test_the_report_is_one_file_without_links_to_others(tmp_path):
    page = notebook.write_html(RESULTS, tmp_path / "mine.html")
    assert list(tmp_path.iterdir()) == [page]
    html = page.read_text()
    assert "Confirmed regions" in html and "Left, lateral" in html
    assert 'href="figures' not in html and "brains.html" not in html


def test_the_brain_is_drawn_on_the_given_axes(axes):
    [image] = notebook.plot_brain(RESULTS, axes).images
    red, _, blue = image.get_array().astype(int).T
    assert (blue - red > 60).sum() > 1000  # the confirmed region, whose effect is negative
