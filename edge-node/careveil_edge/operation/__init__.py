"""What an admin needs of this service: its checks, its metrics, and how the site stands with its cloud."""
