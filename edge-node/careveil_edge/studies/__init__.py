"""The runs that the cloud offers, and whether this site takes part."""
