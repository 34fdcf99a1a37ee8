"""Each patient's predictions and place in the patient list, kept up to date by the worker or made on request."""
