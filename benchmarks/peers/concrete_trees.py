"""Times Concrete ML's XGBoost on WDBC. It runs in Concrete ML's own environment: `TREES DEPTH` in, JSON out."""

import json
import sys
import tempfile
import time

import numpy as np
import xgboost
from concrete.ml.deployment import FHEModelClient, FHEModelDev, FHEModelServer
from concrete.ml.sklearn import XGBClassifier
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score


def main(trees: int, depth: int) -> None:
    x, y = load_breast_cancer(return_X_y=True)
    settings = {"n_estimators": trees, "max_depth": depth, "n_jobs": 1}
    clear = xgboost.XGBClassifier(**settings)
    accuracy = cross_val_score(clear, x, y, cv=3).mean()
    # Fewer bits are faster, so it gets the fewest that cost it no more than one point of accuracy.
    for bits in range(3, 9):
        model = XGBClassifier(n_bits=bits, **settings)
        if cross_val_score(model, x, y, cv=3).mean() >= accuracy - 0.01:
            break
    model.fit(x, y).compile(x)
    with tempfile.TemporaryDirectory() as folder:
        FHEModelDev(folder, model).save()
        client, server = FHEModelClient(folder), FHEModelServer(folder)
        keys, times = client.get_serialized_evaluation_keys(), []
        for row in range(2):
            start = time.process_time()
            client.deserialize_decrypt_dequantize(server.run(client.quantize_encrypt_serialize(x[[row]]), keys))
            times.append(time.process_time() - start)
    error = np.abs(model.predict_proba(x) - clear.fit(x, y).predict_proba(x)).max()
    print(json.dumps({"seconds": min(times), "bits": bits, "error": float(error)}))


main(*map(int, sys.argv[1:]))
