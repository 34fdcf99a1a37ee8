"""The edge node's routes whose bodies are not declared JSON, for its OpenAPI document."""

from careveil.service.openapi import Raw

_MESSAGE_PACK = Raw(takes=["application/msgpack"])

ROUTES = {
    "records.import_table": Raw(takes=["application/vnd.apache.parquet"]),
    "records.store_facts": _MESSAGE_PACK,
    "tumour.ask_about_new_genome": _MESSAGE_PACK,
    "tumour.store_genomes": _MESSAGE_PACK,
}
