"""Set up and run the cloud that coordinates sites."""
