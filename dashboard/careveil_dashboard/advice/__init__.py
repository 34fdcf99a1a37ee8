"""Why a prediction is what it is, what could help, and the printed summary."""
