"""The models that the site has from the cloud, each checked against the key that it pinned."""
