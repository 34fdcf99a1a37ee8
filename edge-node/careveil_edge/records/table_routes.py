"""The gateway's way to import a table for a study."""

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel

from careveil.errors import InputError, NotFoundError
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil.study import Study, dump_study
from careveil_edge.records import imports
from careveil_edge.service import Edge
from careveil_edge.studies.offers import known_study

blueprint = APIBlueprint("tables", __name__, url_prefix="/api/v1")


class TableStudy(BaseModel):
    study: str
    """As YAML."""


class TableOptions(BaseModel):
    distinct_patients: bool = False


class Imported(BaseModel):
    rows: int
    patients: int


@blueprint.get("/tables/<name>")
@requires(Role.GATEWAY)
@blueprint.output(TableStudy)
def table_study(name: str) -> TableStudy:
    """The study that a table is for. The gateway sends no column and no word that it does not declare."""
    return TableStudy(study=dump_study(_table_study(name)))


@blueprint.put("/tables/<name>")
@requires(Role.GATEWAY)
@blueprint.input(TableOptions, location="query")
@blueprint.output(Imported)
def import_table(name: str, query_data: TableOptions) -> Imported:
    """Replace a study's table with the one sent as Parquet, whose pseudonyms are in the column `careveil.patient`.

    For a study that the site has not been offered yet, the file's metadata holds its YAML under `careveil.study`.
    """
    edge, user = Edge.current(), current_user().name
    study = _table_study(name, imports.enclosed_study(request.get_data()))
    counts = imports.import_table(edge, user, study, request.get_data(), distinct_patients=query_data.distinct_patients)
    return Imported(**counts)


def _table_study(name: str, enclosed: Study | None = None) -> Study:
    with Edge.current().database.read() as connection:
        study = enclosed or known_study(connection, name)
    if study is None:
        raise NotFoundError(
            "this site knows no study of that name; name one that it has been offered, or give the study's file"
        )
    if study.reads_facts:
        raise InputError(f'the study "{study.name}" is made from facts, and takes no table')
    return study
