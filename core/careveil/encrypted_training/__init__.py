"""Training on ciphertexts: a site stores its rows encrypted, and a server that can open none computes gradients.

`shape` is all that the server knows, `owner` holds the key, and `server` computes. `descent` is the site's part in a
step, and has only a `summary` of the rows. `acceptance` checks the finished weights on the rows themselves.
"""
