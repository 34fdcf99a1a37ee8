"""Consuming hospital data from Kafka topics."""
