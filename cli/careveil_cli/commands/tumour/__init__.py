"""Find where a tumour began from its copy numbers and mutations."""
