"""The sites that are enrolled, and how a request shows which of them is calling."""
