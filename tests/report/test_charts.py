import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bidsfibe.report.charts.prediction import ScoredPredictions, roc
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
