#!/usr/bin/env bash
# Usage: slurm.sh train|test PARTITION JOB_NAME ARGUMENTS...
# Starts one torchrun per node. Reads GPUS (in all), GPUS_PER_NODE, CPUS_PER_TASK (per GPU),
# SRUN_ARGS and PORT, as MMDetection's scripts do.
set -euo pipefail
tool="$(cd "$(dirname "$0")" && pwd)/$1.py"
gpus=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
((gpus % per_node == 0)) || { echo "GPUS must be a multiple of GPUS_PER_NODE." >&2; exit 2; }
nodes=$((gpus / per_node))

# shellcheck disable=SC2016,SC2086  # The inner script expands on each node; SRUN_ARGS is a list.
exec srun --partition "$2" --job-name "$3" --nodes "$nodes" --ntasks-per-node 1 \
    --gres "gpu:$per_node" --cpus-per-task "$((${CPUS_PER_TASK:-5} * per_node))" \
    --kill-on-bad-exit=1 ${SRUN_ARGS:-} bash -c '
        exec "$0" -m torch.distributed.run --node-rank "$SLURM_NODEID" \
            --master-addr "$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)" "$@"
    ' "${PYTHON:-python}" --nnodes "$nodes" --nproc-per-node "$per_node" \
    --master-port "${PORT:-29500}" -- "$tool" "${@:4}"
