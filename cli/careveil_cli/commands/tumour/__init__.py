"""Find where a tumour began, from copy numbers and mutations."""
