"""The circuits of a model whose weights only the site may see."""

import hashlib

from careveil import he
from careveil.model import Model
from careveil.wire.serving_pb2 import KeyUpload
from careveil_edge.encrypted.keys import Circuit


def own_circuit(model: Model, batch: int, registered: tuple[str, int] | None = None) -> Circuit:
    """The cloud keeps its encrypted weights with the `registered` name and version, if the model has them."""
    compiled, (name, version) = he.compile(model, batch=batch, encrypted_weights=True), registered or ("", 0)

    def upload(client: he.Client) -> KeyUpload:
        weights = client.encrypt_weights(compiled)
        return KeyUpload(
            evaluation_keys=client.evaluation_keys(), own_circuit=weights, model=name, version=version, batch=batch
        )

    digest = hashlib.sha256(model.to_bytes()).hexdigest()
    return Circuit(f"{'sealed' if registered else 'own'} {digest} {batch}", compiled.spec, upload)
