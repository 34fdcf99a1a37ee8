"""Set up and run a hospital's site."""
