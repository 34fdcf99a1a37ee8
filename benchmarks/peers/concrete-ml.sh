#!/usr/bin/env bash
# Concrete ML pins its own NumPy, scikit-learn and XGBoost, so it gets an environment of its own.
set -euo pipefail
environment=.cache/peers/concrete-ml
uv venv --quiet --allow-existing --python 3.11 "$environment"
uv pip install --quiet --compile-bytecode --python "$environment/bin/python" concrete-ml==1.9.0
