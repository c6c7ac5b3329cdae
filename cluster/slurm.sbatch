#!/usr/bin/env bash
# One sweep in a Slurm allocation of any number of nodes. See docs/clusters.md.
#
#   sbatch --nodes=2 --mem=64G cluster/slurm.sbatch search_spaces/cct.yaml --set search.trials=400
#
# Submit it with drsweep's environment active, from a folder that all nodes share.
# Give --mem or --mem-per-cpu. Neither is set here, as sbatch would then refuse the other.
#SBATCH --job-name=drsweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=1
#SBATCH --time=12:00:00
# Two minutes before the end, the driver alone gets SIGTERM, and its runs save their checkpoints.
#SBATCH --signal=B:TERM@120
set -euo pipefail

export DRSWEEP_STORE="${DRSWEEP_STORE:-$PWD/drsweep-store}"
export DRSWEEP_DATA="${DRSWEEP_DATA:-$PWD/data}"
export DRSWEEP_CACHE="${DRSWEEP_CACHE:-/tmp/drsweep-$USER}"
unset DRSWEEP_ADDRESS RAY_ADDRESS

if ((SLURM_JOB_NUM_NODES == 1)); then
  exec drsweep launch "$@" # starts its own Ray, within the allocation's cores and memory
fi

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address="${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))"

# Other users share these machines, so the cluster asks for a token of its own.
RAY_AUTH_TOKEN="$(python -c 'import secrets; print(secrets.token_hex(32))')"
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# In Slurm 22.05 and 23.02, srun does not inherit --cpus-per-task.
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
node=(python -m drsweep.backends.ray.start "$address")
others=$((${#nodes[@]} - 1))
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" "${node[@]}" --head &
"${step[@]}" --nodes="$others" --ntasks="$others" --exclude="${nodes[0]}" "${node[@]}" &

# Slurm would kill the nodes before they have removed their files. This signals them, and not the script.
trap 'scancel --signal=TERM "$SLURM_JOB_ID"; wait' EXIT

"${node[@]}" --wait-for="${#nodes[@]}" # drsweep plans with the nodes that it finds
drsweep launch --address "$address" "$@" &
driver=$!
trap 'kill -TERM "$driver"' TERM
until wait "$driver"; do # a signal ends the wait early
  status=$?
  kill -0 "$driver" 2>/dev/null || exit "$status"
done
