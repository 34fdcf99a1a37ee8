#!/usr/bin/env bash
# Flower, without its simulation extra and so without Ray, for benchmarks/rounds.py.
set -euo pipefail
uv venv --quiet --allow-existing --python 3.11 .cache/peers/flower
uv pip install --quiet --compile-bytecode --python .cache/peers/flower/bin/python flwr==1.42.0
