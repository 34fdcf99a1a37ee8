"""What is asked about one patient: predictions, opt-out, export and erasure."""
