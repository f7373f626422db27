#!/bin/sh
# Claude Code, Codex and Qwen Code, with the Node that they need.
set -eu
folder="$PWD/.tools/agents"
wanted=scripts/tools/agents/package.json

.venv/bin/python scripts/conda_install.py .tools/agents/node 'nodejs==26.10.0'
cmp -s "$wanted" "$folder/.installed" && exit 0

echo "Installing Claude Code (proprietary), Codex and Qwen Code from npm into .tools/agents"
cp "$wanted" "$folder/package.json"
export PATH="$folder/node/bin:$PATH"
npm install --prefix "$folder" --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error
# The one install script that is needed: it puts Claude Code's native program in place.
node "$folder/node_modules/@anthropic-ai/claude-code/install.cjs"
cp "$wanted" "$folder/.installed"
