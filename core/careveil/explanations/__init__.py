"""Why a model says what it says: Shapley values for one row, and small surrogates for the whole model."""
