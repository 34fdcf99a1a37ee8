"""The demo: a cloud, three hospitals and a clinic on this machine, with synthetic patients."""
