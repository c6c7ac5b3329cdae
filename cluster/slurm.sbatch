#!/usr/bin/env bash
# One sweep in a Slurm allocation of any number of nodes. See docs/clusters.md.
#
#   sbatch --nodes=2 cluster/slurm.sbatch search_spaces/cct.yaml --set search.trials=400
#
# Submit it with drsweep's environment active, from a folder that all nodes share.
#SBATCH --job-name=drsweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=1
#SBATCH --mem=64G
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
bytes=$((SLURM_MEM_PER_NODE * 1024 * 1024))
limits=(--num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=$((bytes / 10)) --memory=$((bytes * 9 / 10)))

# Other users share these machines, so the cluster asks for a token.
RAY_AUTH_TOKEN="$(python -c 'import secrets; print(secrets.token_hex(32))')"
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

# The head asks cloud metadata services where it is, unless it finds this file in its home.
head_home="$(mktemp -d)"
echo '{}' >"$head_home/ray_bootstrap_config.yaml"
ln -s "$HOME/.aws" "$head_home/.aws"

srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" env HOME="$head_home" \
  ray start --head --port="${address##*:}" --dashboard-host=127.0.0.1 "${limits[@]}" --block &
srun --nodes=$((${#nodes[@]} - 1)) --ntasks=$((${#nodes[@]} - 1)) --exclude="${nodes[0]}" \
  ray start --address="$address" "${limits[@]}" --block &

# drsweep plans with the nodes that it finds, so all must have joined.
for _ in {1..60}; do
  joined="$(ray status --address="$address" 2>/dev/null | grep -c ' node_' || true)"
  if ((joined >= ${#nodes[@]})); then
    exec drsweep launch --address "$address" "$@"
  fi
  sleep 5
done
echo "Only $joined of ${#nodes[@]} nodes joined Ray in five minutes." >&2
exit 1
