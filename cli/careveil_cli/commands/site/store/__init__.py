"""Keep encrypted rows in the cloud, and train on them there."""
