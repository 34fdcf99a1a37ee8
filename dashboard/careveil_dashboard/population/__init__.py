"""General predictions, by determinant."""
