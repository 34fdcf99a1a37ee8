"""Import and examine model files."""
