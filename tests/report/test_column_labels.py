import json

import numpy as np
import pandas as pd

from bidsfibe.cli.main import main

LABELS = {"q7": "Memory <b>score</b>", "m0": r"Tau $\x$ {{ 1 }}", "c1": "Years at school"}


def write_table(path, people):
    rng, n = np.random.default_rng(people[0]), len(people)
    table = pd.DataFrame(rng.normal(size=(n, 7)), people, [*(f"m{at}" for at in range(6)), "c1"])
    table["q7"] = table["m0"] + 0.4 * rng.normal(size=n)
    table.rename(index="sub-{}".format).to_csv(path, index_label="participant_id")


def train(tmp_path):
    write_table(tmp_path / "t.csv", range(60))
    rows = "".join(f"{name}\t{label}\n" for name, label in LABELS.items())
    (tmp_path / "c.tsv").write_text(f"column\tlabel\n{rows}")
    out = tmp_path / "out"
    options = "--target q7 --confounds c1 --method bayes --permutations 0 --nprocs 1"
    tables = ["--features-table", tmp_path / "t.csv", "--columns", tmp_path / "c.tsv"]
    assert not main([*map(str, [tmp_path, out, "group", *tables]), *options.split()])
    return out


def test_labels_are_shown_as_text_and_results_keep_the_names(tmp_path):
    out = train(tmp_path)
    summary = json.loads(next(out.rglob("summary.json")).read_text())
    assert (summary["target"], summary["column_labels"]) == ("q7", LABELS)
    assert f"{LABELS['q7']} beyond {LABELS['c1']}" in str(summary["verdict"])
    assert "m0" in set(pd.read_csv(next(out.rglob("confirmed.tsv")), sep="\t")["feature"])
    written = pd.read_csv(next(out.rglob("columns.tsv")), sep="\t", index_col="column")
    assert written["label"].dropna().to_dict() == LABELS
    page = next(out.rglob("report.html")).read_text()
    assert "<h2>Memory &lt;b&gt;score&lt;/b&gt;</h2>" in page and LABELS["q7"] not in page
    assert LABELS["m0"] in page and f"adjusted for {LABELS['c1']}" in page


def test_a_saved_model_brings_its_labels_to_a_new_cohort(tmp_path):
    train(tmp_path)
    write_table(tmp_path / "new.csv", range(60, 72))
    model, out = next(tmp_path.rglob("model.json")).parent, tmp_path / "applied"
    options = ["--features-table", tmp_path / "new.csv", "--apply", model]
    assert not main([*map(str, [tmp_path, out, "group", *options])])

    for name in ("report.html", "sub-60.html"):
        page = next(out.rglob(name)).read_text()
        assert "Memory &lt;b&gt;score&lt;/b&gt;" in page and LABELS["q7"] not in page
        assert LABELS["m0"] in page


def test_a_new_cohorts_label_wins_under_its_own_name_for_the_outcome(tmp_path, caplog):
    model = next(train(tmp_path).rglob("model.json")).parent
    write_table(tmp_path / "new.csv", range(60, 90))
    table = pd.read_csv(tmp_path / "new.csv").rename(columns={"q7": "q8"})
    table.assign(q7=range(30)).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "c.tsv").write_text("column\tlabel\nq8\tRecall\nq7\tMood\n")
    options = ["--features-table", tmp_path / "new.csv", "--columns", tmp_path / "c.tsv"]
    options += ["--apply", model, "--target", "q8"]
    command = [*map(str, [tmp_path, tmp_path / "applied", "group", *options])]
    assert not main(command) and "The model predicts Recall" in caplog.text
    assert main([*command, "--contrast", "q7"]) and "'q7' another name" in caplog.text
