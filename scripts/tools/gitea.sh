#!/bin/sh
# A real Gitea server for the tests.
set -eu
.venv/bin/python scripts/conda_install.py .tools/gitea 'gitea==1.25.5'
