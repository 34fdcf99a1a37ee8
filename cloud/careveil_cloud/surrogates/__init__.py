"""A small tree and a linear model for each version in the registry, fitted by a worker on made-up points."""
