#!/usr/bin/env bash
# Usage: dist_train.sh CONFIG PROCESSES [FLAGS OF train.py]
# One process per GPU; without GPUs they run on the CPU. For several nodes, run it on each with
# NNODES, NODE_RANK, MASTER_ADDR and PORT set.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2s/^# //p' "$0" >&2; exit 2; }

exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "$2" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    -- "$(dirname "$0")/train.py" "${@:1:1}" "${@:3}"
