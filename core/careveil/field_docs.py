"""The docstrings of a pydantic model's fields, as descriptions in its JSON Schema.

Pydantic's `use_attribute_docstrings` reads each class's source as it is imported, which every command would wait for.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import Any


def describe_fields(schema: dict[str, Any], model: type) -> None:
    """A `json_schema_extra`. A description that a `Field` gives stays."""
    for kind in model.__mro__:
        if kind.__module__.startswith("careveil"):
            for name, text in _docstrings(kind.__module__).get(kind.__name__, {}).items():
                schema["properties"].get(name, {}).setdefault("description", text)


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class and field."""
    found: dict[str, dict[str, str]] = {}
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    for node in (it for it in tree.body if isinstance(it, ast.ClassDef)):
        for pair in pairwise(node.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                    found.setdefault(node.name, {})[field] = inspect.cleandoc(text)
    return found
