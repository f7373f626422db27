#!/bin/sh
# The tests start PostgreSQL servers of their own, and need only its programs.
set -eu
if command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
  exit 0
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "The tests need PostgreSQL 13 or later. Install it, and put its initdb on PATH." >&2
  exit 1
fi
echo "Installing the package postgresql with apt-get."
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql
