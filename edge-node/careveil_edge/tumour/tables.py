from sqlalchemy import Column, Double, ForeignKey, LargeBinary, String, Table, Text

from careveil_edge.records.tables import PATIENT_DATA
from careveil_edge.schema import metadata

gene_lists = Table(
    "gene_lists",
    metadata,
    Column("sha256", String(64), primary_key=True),
    Column("genes", Text, nullable=False, comment="An assay's, as a JSON list"),
)

genomes = Table(
    "genomes",
    metadata,
    Column("patient", String(64), primary_key=True, comment="Of pseudonyms that were merged, the latest genome counts"),
    Column("received", Double, nullable=False),
    Column("gene_list", String(64), ForeignKey(gene_lists.c.sha256), nullable=False),
    Column("calls", LargeBinary, nullable=False, comment="A careveil.genomes.packing.Packed"),
    Column("tumour_type", Text, comment="The latest answer for this genome, as JSON"),
    info=PATIENT_DATA,
)
