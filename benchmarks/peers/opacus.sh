#!/usr/bin/env bash
# PyTorch and Opacus, for benchmarks/networks.py.
set -euo pipefail
uv venv --quiet --allow-existing .cache/peers/opacus
uv pip install --quiet --compile-bytecode --python .cache/peers/opacus/bin/python torch opacus
