"""The experiments of the five papers that Careveil implements, on public data. Each module has `reproduce`."""
