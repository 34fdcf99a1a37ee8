"""The dashboard: server-rendered pages over the APIs of the edge node and the gateway."""
