"""The page that shows where a patient's tumour may have begun."""
