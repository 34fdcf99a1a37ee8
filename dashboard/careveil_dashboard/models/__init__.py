"""What each model is, and how well it does here."""
