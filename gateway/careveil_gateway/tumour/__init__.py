"""Tumour genomes. Only gene symbols and calls go on to the edge node: no sample's name, position or allele."""
