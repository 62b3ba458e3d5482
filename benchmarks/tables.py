"""From a feature table on disk to a posed question, beside pandas merely reading that file.

Run as ``python -m benchmarks.tables [ROWSxCOLUMNS ...]``. Times are CPU seconds.
"""

import sys
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from bidsfibe.settings import Settings
from bidsfibe.study.load import load_study
from bidsfibe.study.pose import pose_questions

SHAPES = ("1000x500", "10000x2000", "1000x30000")


def write_study(folder: Path, n_rows: int, n_columns: int, missing: float) -> Settings:
    rng = np.random.default_rng(0)
    cells = np.array([f"{value:.5g}" for value in rng.normal(3, 1, 50_000)], dtype=object)
    cells[: int(missing * len(cells))] = "n/a"
    with (folder / "features.csv").open("w") as table:
        print("participant_id", *(f"f{column}" for column in range(n_columns)), sep=",", file=table)
        for row in range(n_rows):
            table.write(f"sub-{row},{','.join(rng.choice(cells, n_columns).tolist())}\n")
    ages = "".join(f"sub-{row}\t{rng.uniform(20, 80):.1f}\n" for row in range(n_rows))
    (folder / "participants.tsv").write_text(f"participant_id\tage\n{ages}")
    return Settings(folder, folder / "out", features_table=(folder / "features.csv",))


def main(shapes: list[str]) -> None:
    print("| Table | Missing | Load | Pose | `pandas.read_csv` | Load / pandas |")
    print("|---|---|---|---|---|---|")
    for shape in shapes:
        for missing in (0, 0.01):
            with tempfile.TemporaryDirectory() as folder:
                n_rows, n_columns = map(int, shape.split("x"))
                settings = write_study(Path(folder), n_rows, n_columns, missing)
                times = [process_time()]
                study = load_study(settings)
                times.append(process_time())
                pose_questions(study, settings)
                times.append(process_time())
                pd.read_csv(settings.features_table[0], index_col=0).to_numpy()
                load, pose, peer = np.diff([*times, process_time()])
            print(
                f"| {n_rows:,} × {n_columns:,} | {missing:.0%} | {load:.2f} s | {pose:.2f} s "
                f"| {peer:.2f} s | {load / peer:.2f} |"
            )


if __name__ == "__main__":
    main(sys.argv[1:] or list(SHAPES))
