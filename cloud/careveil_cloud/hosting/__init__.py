"""Models whose weights stay in the cloud: publishing them, and each site's quota of queries."""
