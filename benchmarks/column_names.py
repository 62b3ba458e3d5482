"""How many of consortia's columns get a name, and how many a wrong one. Then the same for real
tables whose words are put in another order, case or separator.

python -m benchmarks.column_names [DATA]
"""

import sys
from itertools import permutations
from pathlib import Path

import pandas as pd

from bidsfibe.atlases.columns import describe_columns
from bidsfibe.study.joining.measures import standard_name
from simulations.column_names import as_in_r, lists, tally

TABLES = (
    "pcn-thickness/ixi/IXI_aparc_thickness.csv",
    "nc-fcon1000/fcon1000.csv",
    "enigma-epilepsy/metr1_SubVol.csv",
    "enigma-epilepsy/metr3_CortSurf.csv",
)
STYLES = (
    ({"L": "lh", "R": "rh"}, " ", str),
    ({"L": "left", "R": "right"}, ".", str.lower),
    ({"L": "L", "R": "R"}, "_", str.upper),
)


def respelled(path: Path) -> tuple[int, int, int]:
    """Count a table's respelled regional columns, those named as before, and those misnamed."""
    features = describe_columns(list(pd.read_csv(path, nrows=0)))
    regional = [one for one in features if one and one.atlas != "global"]
    total = right = wrong = 0
    for sides, separator, case in STYLES:
        for order in permutations(("{side}", "{one.region}", "{one.measure}")):
            pattern = separator.join(order)
            names = [
                case(pattern.format(one=one, side=sides.get(one.hemisphere, "")))
                for one in regional
            ]
            pairs = zip(regional, describe_columns(names), strict=True)
            agree = [standard_name(old) == standard_name(new) for old, new in pairs if new]
            total, right, wrong = total + len(names), right + sum(agree), wrong + agree.count(False)
    return total, right, wrong


if __name__ == "__main__":
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    print("| List | Columns | Named | Misnamed | After R: named | Misnamed |")
    print("|---|---|---|---|---|---|")
    for name, entries in lists(data / "dictionaries").items():
        cells = [name, f"{len(entries):,}"]
        for counts in (tally(entries), tally(entries, as_in_r)):
            cells += [f"{1 - len(counts.missed) / counts.columns:.1%}", str(len(counts.misnamed))]
        print(f"| {' | '.join(cells)} |")
    print("\n| Table | Respelled columns | Named | Misnamed |\n|---|---|---|---|")
    for table in TABLES:
        total, right, wrong = respelled(data / table)
        print(f"| {table} | {total:,} | {right / total:.1%} | {wrong} |")
