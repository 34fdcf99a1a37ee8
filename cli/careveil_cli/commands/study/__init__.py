"""Write study files."""
