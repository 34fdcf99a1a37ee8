"""Who is who: pseudonyms, their aliases, and the encrypted link back."""
