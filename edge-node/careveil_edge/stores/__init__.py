"""The site's encrypted stores in the cloud: keeping them true to its records, and training on them."""
