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
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

# In Slurm 22.05 and 23.02, srun does not inherit --cpus-per-task.
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
node=(python -m drsweep.backends.ray.start "$address")
others=$((${#nodes[@]} - 1))
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" "${node[@]}" --head &
"${step[@]}" --nodes="$others" --ntasks="$others" --exclude="${nodes[0]}" "${node[@]}" &

# drsweep plans with the nodes that it finds, so all must have joined.
while ((SECONDS < 300)); do
  sleep 5
  joined="$(ray status --address="$address" 2>/dev/null | grep -c ' node_' || true)"
  if ((joined >= ${#nodes[@]})); then
    exec drsweep launch --address "$address" "$@"
  fi
done
echo "Only $joined of ${#nodes[@]} nodes joined Ray in five minutes." >&2
exit 1
