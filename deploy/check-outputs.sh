#!/bin/bash
# Compare the file names in the demo's output folder with demo-outputs.txt.
set -euo pipefail
expected=$(realpath "$(dirname "$0")/demo-outputs.txt")
cd "${1:?Give the output folder of the demo}"
# Which figures there are depends on the features that were selected.
find . -name .work -prune -o -type f -printf '%P\n' |
    sed -E 's/sub-[0-9A-Za-z]+/sub-X/g; s|(figures)/.*\.|\1/*.|' |
    LC_ALL=C sort -u | diff -u "$expected" -
