import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bidsfibe.report.charts.base import ChartRow, RowChart
from bidsfibe.report.charts.prediction import ScoredPredictions, roc
from bidsfibe.report.drawing import ShapeLayer, Text
from simulations.saved_results import method_results, region, target_results


@pytest.mark.parametrize("decimals", [1, 8])
def test_the_area_under_the_drawn_roc_curve_is_the_mean_auc_also_with_ties(decimals):
    made = method_results({region("aseg", "L", "Thalamus"): 0.3}, classes=[0, 1], n=200)
    results = target_results(made)
    method = results.lead
    table, rng = method.predictions, np.random.default_rng(decimals)
    table["probability_1"] = (0.7 * rng.random(200) + 0.3 * table["observed"]).round(decimals)
    *_, mean, _ = roc(ScoredPredictions.of(results, method)).items
    aucs = [roc_auc_score(f["observed"], f["probability_1"]) for _, f in table.groupby("fold")]
    assert np.trapezoid(mean.y, mean.x) == pytest.approx(np.mean(aucs), abs=0.005)


def test_no_line_crosses_a_label_that_stands_above_its_row():
    rows = [ChartRow("Left rostral middle frontal gyrus, thickness", x, (-1, 1)) for x in (-1, 1)]
    items = RowChart(rows, "Effect", reference=0).drawing().items
    [layer] = [item for item in items if isinstance(item, ShapeLayer)]
    heights = [shape.outline.parts[0][:, 1] for shape in layer.shapes]
    for text in (item for item in items if isinstance(item, Text)):
        low, high = text.baseline + np.array([-0.2, 0.75]) * text.size / 72
        assert all(y.max() < low or y.min() > high for y in heights), text.text
