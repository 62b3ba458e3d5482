#!/bin/bash
#SBATCH --job-name=bidsfibe-participant
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=2:00:00
# One of TASKS array tasks, which takes every TASKS-th participant.
#   participant.sbatch IMAGE.sif BIDS_DIR OUTPUT_DIR LABELS.txt TASKS [options]
set -euo pipefail
mapfile -t labels < <(grep '[[:alnum:]]' "$4" | sed '1s/^\xef\xbb\xbf//' |
    awk -v tasks="$5" -v task="$SLURM_ARRAY_TASK_ID" '(NR - 1) % tasks == task')
exec singularity run --cleanenv --containall --bind "$2:/data:ro" --bind "$3:/out" "$1" \
    /data /out participant --participant-label "${labels[@]}" \
    --nprocs "$SLURM_CPUS_PER_TASK" "${@:6}"
