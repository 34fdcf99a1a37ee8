"""The demo: a cloud and three hospitals on this machine, with synthetic patients."""
