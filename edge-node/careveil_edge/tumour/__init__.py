"""Patients' tumour genomes, and the tumour type that the cloud works out from them encrypted."""
