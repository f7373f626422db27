#!/bin/sh
# Go and the JavaScript test runners. The tests of other runners use the machine's own, or are skipped.
set -eu
folder="$PWD/.tools/runners"
wanted=scripts/tools/runners/package.json

.venv/bin/python scripts/conda_install.py .tools/runners/go 'go-nocgo==1.26.3'
cmp -s "$wanted" "$folder/.installed" && exit 0

echo "Installing AVA, Jest, Mocha and Vitest from npm into .tools/runners"
cp "$wanted" "$folder/package.json"
npm install --prefix "$folder" --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error
# An old Mocha has a folder of its own, since reporters know a runner by its package's name.
npm install --prefix "$folder/node_modules/.old" --no-save --no-audit --no-fund --ignore-scripts --loglevel error mocha@2.5.3
cp "$wanted" "$folder/.installed"
