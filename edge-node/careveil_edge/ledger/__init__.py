"""What each patient's data has cost in privacy. Nothing here ever takes a charge back."""
