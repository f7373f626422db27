#!/usr/bin/env bash
# Runs pytest with its temporary files in memory, where there is room and programs may run from there.
# The stories sync every write to their databases, which on a disk takes a tenth of the suite's time.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${TMPDIR:-}" ] && [ "$(df -BG --output=avail /dev/shm | tr -dc 0-9)" -ge 12 ] &&
    ! findmnt -no OPTIONS /dev/shm | grep -q noexec; then
    TMPDIR=$(mktemp -d /dev/shm/tXXX)
    export TMPDIR
    trap 'rm -rf "$TMPDIR" || true' EXIT
    chmod 1777 "$TMPDIR" # Some tests run as other users.
fi
.venv/bin/pytest "$@"
