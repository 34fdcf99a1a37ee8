"""Predictions that the cloud computes on ciphertexts. The secret keys, and all that is decrypted, stay at the site."""
