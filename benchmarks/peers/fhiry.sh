#!/usr/bin/env bash
# fhiry, for benchmarks/intake.py.
set -euo pipefail
uv venv --quiet --allow-existing .cache/peers/fhiry
uv pip install --quiet --compile-bytecode --python .cache/peers/fhiry/bin/python fhiry
