#!/bin/sh
# Probot, the baseline of the intake benchmark.
set -eu
folder="$PWD/.tools/probot"
wanted=bench/probot/package.json

cmp -s "$wanted" "$folder/.installed" && exit 0

echo "Installing Probot and better-sqlite3 from npm into .tools/probot; compiling SQLite takes a few minutes"
mkdir -p "$folder"
cp "$wanted" "$folder/package.json"
# With Node's own headers at hand, nothing but the packages is downloaded.
prefix=$(dirname "$(dirname "$(readlink -f "$(command -v node)")")")
[ ! -e "$prefix/include/node/node.h" ] || export npm_config_nodedir="$prefix" npm_config_build_from_source=true
npm install --prefix "$folder" --no-package-lock --no-audit --no-fund --loglevel error
cp "$wanted" "$folder/.installed"
