"""Keep rows in the cloud, encrypted, and have it train on them."""
