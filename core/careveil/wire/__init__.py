"""Protobuf stubs for the model file and for messages between a site and the cloud. `make proto` writes them."""
