"""Encrypted predictions for sites: circuits on offer, each site's evaluation keys, and the processes that evaluate."""
