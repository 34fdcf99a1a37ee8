"""What the services say to each other."""

from pydantic import BaseModel, ConfigDict

from careveil.field_docs import describe_fields


class Report(BaseModel):
    model_config = ConfigDict(json_schema_extra=describe_fields)
