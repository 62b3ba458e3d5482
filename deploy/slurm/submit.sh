#!/bin/bash
# Submit the participant level as an array, and the group level to follow it.
#   submit.sh IMAGE.sif BIDS_DIR OUTPUT_DIR LABELS.txt [options of bidsfibe]
# LABELS.txt has one participant a line. TASKS is the array's size. NODES above 1 uses Dask.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '3s/^# */Usage: /p' "$0" >&2 && exit 64; }
scripts=$(realpath "$(dirname "$0")")
mkdir -p "$3"
places=("$(realpath -e "$1")" "$(realpath -e "$2")" "$(realpath -e "$3")")
labels=$(realpath -e "$4")
shift 4

count=$(grep -c '[[:alnum:]]' "$labels")
tasks=$((count < ${TASKS:-20} ? count : ${TASKS:-20}))
array=$(sbatch --parsable --array="0-$((tasks - 1))" \
    "$scripts/participant.sbatch" "${places[@]}" "$labels" "$tasks" "$@")

group=group.sbatch
[ "${NODES:-1}" -eq 1 ] || group="group-dask.sbatch"
# After any end: one participant's broken file must not hold the analysis back.
DEPLOY=$scripts sbatch --dependency="afterany:${array%%;*}" --nodes="${NODES:-1}" \
    "$scripts/$group" "${places[@]}" "$@"
