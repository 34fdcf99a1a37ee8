"""What each patient's data has cost in privacy. Nothing here ever takes a charge back."""

from careveil_edge.ledger.charges import merge

__all__ = ["merge"]
