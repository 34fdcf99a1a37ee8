"""A CDS Hooks service: predictions as cards in the record system."""
