"""The model file and the messages between a site and the cloud, in Protobuf. `make proto` writes the `_pb2` stubs."""
