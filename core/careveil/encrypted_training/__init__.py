"""Training on ciphertexts: a site stores its rows encrypted, and a server that can open none computes gradients.

`shape` is all that the server knows, `owner` holds the key, and `server` computes. `design` and `descent` are the
site's mathematics, which is the same whether the gradient comes from ciphertexts or from `Step.gradient`.
"""
