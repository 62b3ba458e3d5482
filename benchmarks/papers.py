"""The oFVSD paper's analyses of the HCP data, held out and by its published protocol.

python -m benchmarks.papers DATA OUT [age] [logistic] [forest]
"""

import argparse
import subprocess
import sys
from pathlib import Path

from bidsfibe.files import read_json
from simulations.public_studies import hcp

AGE = (
    "--target AgeTag --task regression --model lasso-lars --method fvs boruta --published-protocol"
)
SEX = {
    "logistic": "--target Gender --model logistic --method fvs",
    "forest": "--target Gender --model forest --method fvs boruta --published-protocol "
    "--holdout 0.3",
}


def show(score):
    return "undefined" if score is None else f"{score:.3f}"


def run(data, out, name, table, options, keys):
    command = [sys.executable, "-m", "bidsfibe", data, out, "group", "--name", name]
    command += ["--features-table", table, "--phenotype", data / "Meta_test.csv", *options.split()]
    command += ["--stop", "paper", "--exhaustive", "--permutations", "0"]
    subprocess.run(command, check=True, capture_output=True)
    [comparison] = (out / "group" / name).glob("*/comparison.json")
    rows = [
        (e["label"], e["n_selected"], e["performance"]) for e in read_json(comparison)["entries"]
    ]
    if published := read_json(comparison.parent / "fvs" / "results.json")["published_protocol"]:
        rows.append(("FVS as published", published["n_selected"], published["performance"]))
        rows.append(("FVS as published, shuffled", float("nan"), published["shuffled"]))
    for label, size, scores in rows:
        cells = " | ".join(f"{key} {show(scores[key])}" for key in keys)
        print(f"| {name} | {label} | {size:.0f} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=["age", *SEX])
    options = parser.parse_args()
    data, out = options.data / "hcp-brainnetome", options.out

    volumes, shares = data / "ROI_catROI_bna_Vgm.csv", out / "shares.csv"
    X, people = hcp(options.data)
    out.mkdir(parents=True, exist_ok=True)
    X.div(people["ICV"], axis=0).to_csv(shares)
    head_size = {
        "regressed": (volumes, " --confounds ICV"),
        "share": (shares, ""),
        "raw": (volumes, ""),
    }

    print("| Analysis | Pipeline | Regions | | |\n|---|---|---|---|---|")
    if "age" in options.parts:
        run(
            data,
            out / "bidsfibe",
            "age",
            volumes,
            f"{AGE} --confounds ICV",
            ["mse", "spearman_rho"],
        )
    for model in (model for model in SEX if model in options.parts):
        for handling, (table, extra) in head_size.items():
            name = f"sex-{model}-{handling}"
            run(data, out / "bidsfibe", name, table, SEX[model] + extra, ["accuracy", "roc_auc"])


if __name__ == "__main__":
    main()
