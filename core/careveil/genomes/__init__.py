"""Tumour genomes: gene-level copy number and mutations, the choice of genes, and the tumour sites that they suggest."""
