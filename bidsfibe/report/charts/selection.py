"""How the search went, and how steady its choices are."""

from collections.abc import Iterator

import numpy as np

from bidsfibe.report import wording
from bidsfibe.report.charts.frames import chart, figure_of, row_chart
from bidsfibe.report.saved import Result
from bidsfibe.report.style import ACCENT, FAINT, FULL_WIDTH, HALF_WIDTH, INK, SERIES, Plot

_MOST_FREQUENT = 15
_STAMP_ROOM = 30  # letters of margin, which keep the axis label clear of a stamp


def search_charts(result: Result) -> Iterator[Plot]:
    search = result["search"]
    loss = f"Inner cross-validated loss ({search['metric']})"
    if any(curve["sizes"] for curve in search["curves"]):
        yield _loss_curves(search["curves"], loss)
    if len(search["model_ranking"]) > 1:
        yield _model_ranking(search["model_ranking"], loss)


def frequency_chart(result: Result) -> Plot | None:
    candidates = result.candidates
    rows = candidates[candidates["frequency"] > 0]
    rows = rows.sort_values(["frequency", "rank"], ascending=[False, True]).head(_MOST_FREQUENT)
    if rows.empty or not result["selected"]:
        return None
    labels = [wording.shorten(label, 62) for label in rows["label"]]
    margins = {"left": 0.3 + 0.055 * max(_STAMP_ROOM, *map(len, labels)), "right": 0.25}
    axes = row_chart(labels, "Share of outer training sets", FULL_WIDTH, **margins)
    places, strong = np.arange(len(rows)), ACCENT if result.is_finding else "#7d848d"
    colours = np.where(rows["rank"].notna(), strong, "#c9cfd6").tolist()
    axes.hlines(places, 0, rows["frequency"], colors=colours, lw=6)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter("{x:.0%}")
    n_chosen = (candidates["frequency"] > 0).sum()
    caption = f"Of {wording.counted(n_chosen, 'feature')} ever selected, those chosen most often."
    if rows["rank"].isna().any():
        caption += " Pale bars are not in the final selection."
    if rows["chance_frequency"].notna().any():
        chance = rows["chance_frequency"]
        axes.plot(chance, places, "D", color=INK, mec="white", ms=4.5, clip_on=False, zorder=3)
        caption += " Diamonds show how often each is selected when outcomes are shuffled."
    return Plot("selection_frequency", figure_of(axes), "Selection frequency", caption)


def _loss_curves(curves: list[dict], loss: str) -> Plot:
    axes = chart("Number of features", loss, left=0.7)
    for place, curve in enumerate(curves):
        losses = np.array(curve["losses"], float)
        colour = ACCENT if len(curves) == 1 else SERIES[place % len(SERIES)]
        axes.plot(curve["sizes"], losses, color=colour, lw=1.1, label=curve["label"])
        if np.isfinite(losses).any():
            best = np.nanargmin(losses)
            axes.plot(curve["sizes"][best], losses[best], "o", color=colour, mec="white", ms=5)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if 1 < len(curves) <= len(SERIES):
        axes.legend(loc="upper right")
    caption = (
        "Dots mark the lowest loss. The search chose by this loss, so it falls even on noise and "
        "is no estimate of performance."
    )
    return Plot("loss_by_size", figure_of(axes), "Loss by subset size", caption)


def _model_ranking(ranking: list[dict], loss: str) -> Plot:
    axes = row_chart([entry["model"] for entry in ranking], loss, HALF_WIDTH, left=1.1)
    losses = np.array([entry["loss"] for entry in ranking], float)
    colours = [ACCENT] + [FAINT] * (len(ranking) - 1)
    axes.scatter(losses, np.arange(len(ranking)), c=colours, s=28, linewidths=0)
    axes.margins(x=0.15)
    axes.xaxis.get_major_locator().set_params(nbins=4)  # type: ignore[call-arg]
    caption = "Models by their loss, best first. The best one was used."
    return Plot("model_ranking", figure_of(axes), "Model ranking", caption)
