#!/bin/bash
#SBATCH --job-name=bidsfibe-group
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --requeue
# The group level on one node. If time runs out, submit it again and it continues.
#   sbatch group.sbatch IMAGE.sif BIDS_DIR OUTPUT_DIR [options]
set -euo pipefail
mkdir -p "$3"
exec singularity run --cleanenv --containall --bind "$2:/data:ro" --bind "$3:/out" "$1" \
    /data /out group --nprocs "$SLURM_CPUS_PER_TASK" "${@:4}"
