import json

import numpy as np
import pandas as pd

from bidsfibe.cli.main import main

LABELS = {"q7": "Memory <b>score</b>", "m0": r"Tau $\x$ {{ 1 }}", "c1": "Years at school"}


def test_labels_are_shown_as_text_and_results_keep_the_names(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 7)), columns=[*(f"m{n}" for n in range(6)), "c1"])
    table["q7"] = table["m0"] + 0.4 * rng.normal(size=60)
    table.rename(index="sub-{}".format).to_csv(tmp_path / "t.csv", index_label="participant_id")
    rows = "".join(f"{name}\t{label}\n" for name, label in LABELS.items())
    (tmp_path / "c.tsv").write_text(f"column\tlabel\n{rows}")
    out = tmp_path / "out"
    options = "--target q7 --confounds c1 --method bayes --permutations 0 --nprocs 1"
    tables = ["--features-table", tmp_path / "t.csv", "--columns", tmp_path / "c.tsv"]
    assert not main([*map(str, [tmp_path, out, "group", *tables]), *options.split()])

    summary = json.loads(next(out.rglob("summary.json")).read_text())
    assert (summary["target"], summary["column_labels"]) == ("q7", LABELS)
    assert f"{LABELS['q7']} beyond {LABELS['c1']}" in str(summary["verdict"])
    assert "m0" in set(pd.read_csv(next(out.rglob("confirmed.tsv")), sep="\t")["feature"])
    written = pd.read_csv(next(out.rglob("columns.tsv")), sep="\t", index_col="column")
    assert written["label"].dropna().to_dict() == LABELS
    page = next(out.rglob("report.html")).read_text()
    assert "<h2>Memory &lt;b&gt;score&lt;/b&gt;</h2>" in page and LABELS["q7"] not in page
    assert LABELS["m0"] in page and f"adjusted for {LABELS['c1']}" in page
