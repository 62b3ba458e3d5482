#!/bin/bash
#SBATCH --job-name=bidsfibe-group
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --requeue
# The group level on several nodes, with Dask's traffic encrypted. All nodes must see OUTPUT_DIR.
#   DEPLOY=deploy/slurm sbatch group-dask.sbatch IMAGE.sif BIDS_DIR OUTPUT_DIR [options]
# DASK_HOST is the name by which other nodes reach this one, if that is not its host name.
set -euo pipefail
mkdir -p "$3/.work"
private=$(mktemp -d "$(realpath "$3")/.work/dask-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$private"' EXIT
"${DEPLOY:?Set DEPLOY to the folder of these scripts}/make-tls.sh" "$private"

container=(singularity exec --cleanenv --containall
    --bind "$2:/data:ro" --bind "$3:/out" --bind "$private"
    --env "DASK_CONFIG=$private" --env "DASK_TEMPORARY_DIRECTORY=$private" "$1")
file=$private/scheduler.file
dask=(--protocol tls --scheduler-file "$file" --no-dashboard --dashboard-address 127.0.0.1:0)
log=dask-$SLURM_JOB_ID.log

"${container[@]}" dask scheduler "${dask[@]}" --host "${DASK_HOST:-$(hostname)}" --port 0 \
    >>"$log" 2>&1 &
scheduler=$!
until [ -s "$file" ]; do
    kill -0 "$scheduler" || { echo "Dask's scheduler did not start: see $log" >&2 && exit 75; }
    sleep 1
done
{
    srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${container[@]}" dask worker "${dask[@]}" \
        --nworkers "$SLURM_CPUS_PER_TASK" --nthreads 1 --memory-limit 0 --death-timeout 120 || true
    kill "$scheduler" # with no workers left, the run would wait for ever
} >>"$log" 2>&1 &

"${container[@]}" bidsfibe /data /out group --scheduler "$file" "${@:4}"
