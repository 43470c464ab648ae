#!/usr/bin/env bash
# Usage: slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [FLAGS OF train.py]
set -euo pipefail
[ $# -ge 4 ] || { sed -n '2s/^# //p' "$0" >&2; exit 2; }
exec bash "$(dirname "$0")/slurm.sh" train "${@:1:3}" --work-dir "${@:4}"
