"""What an admin needs of this service: its checks, its metrics, and what follows a restore."""
