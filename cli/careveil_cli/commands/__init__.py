"""Train and use clinical models across hospitals, without a patient record leaving them in the clear."""
