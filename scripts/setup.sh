#!/usr/bin/env bash
# Installs what `make demo` needs on Debian or Ubuntu; with "tests", also what `make test` needs,
# and any packages that are named after that word.
# It says what it installs, and does nothing when all is there.
set -euo pipefail
cd "$(dirname "$0")/.."

UV_VERSION=0.14.0
packages=(git bubblewrap uidmap python3 python3-venv)
if [ "${1:-}" = tests ]; then
    packages+=(acl chromium curl git-lfs openssl pipx postgresql python3-pip sudo "${@:2}")
    command -v npm >/dev/null || packages+=(npm)
fi

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing=()
for package in "${packages[@]}"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
    echo "Installing system packages: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

if ! cmp -s requirements.lock .venv/requirements.lock; then
    echo "Installing the Python packages of requirements.lock into .venv"
    [ -x .venv/bin/uv ] || { python3 -m venv .venv && .venv/bin/pip install -q "uv==$UV_VERSION"; }
    .venv/bin/uv pip install -q --system-certs --compile-bytecode -p .venv -r requirements.lock -e .
    cp requirements.lock .venv/requirements.lock
fi

if [ "${1:-}" = tests ]; then
    printf '%s\n' scripts/tools/*.sh | xargs -n 1 -P 0 bash
fi
