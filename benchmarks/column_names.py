"""How many of consortia's columns get a name, and how many a wrong one.

python -m benchmarks.column_names [DATA]
"""

import sys
from pathlib import Path

from simulations.column_names import as_in_r, lists, tally

if __name__ == "__main__":
    data = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")
    print("| List | Columns | Named | Misnamed | After R: named | Misnamed |")
    print("|---|---|---|---|---|---|")
    for name, entries in lists(data / "dictionaries").items():
        cells = [name, f"{len(entries):,}"]
        for counts in (tally(entries), tally(entries, as_in_r)):
            cells += [f"{1 - len(counts.missed) / counts.columns:.1%}", str(len(counts.misnamed))]
        print(f"| {' | '.join(cells)} |")
