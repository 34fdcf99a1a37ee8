#!/usr/bin/env bash
# NVFLARE, for benchmarks/rounds.py.
set -euo pipefail
uv venv --quiet --allow-existing --python 3.11 .cache/peers/nvflare
uv pip install --quiet --compile-bytecode --python .cache/peers/nvflare/bin/python nvflare==2.9.0
