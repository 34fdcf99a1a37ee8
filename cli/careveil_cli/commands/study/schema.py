import json

import click


@click.command()
def command() -> None:
    """Print the JSON Schema of a study file, for editors."""
    from careveil.study import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
