"""The options that several of a site's commands take."""

import click

PATIENCE_SECONDS = 600

only_option = click.option(
    "--only", type=click.Choice(["gateway", "edge"]), help="Just this service, as in its own container."
)
patience_option = click.option(
    "--patience",
    type=click.FloatRange(min=1),
    default=PATIENCE_SECONDS,
    show_default=True,
    help="Seconds to wait for the cloud or a worker.",
)
source_option = click.option(
    "--source", metavar="NAME", help="The sending system, as under [gateway.sources] in the site's settings."
)
wearer_option = click.option(
    "--patient", metavar="NUMBER", help="Whose device data it is: a record number, or SYSTEM|VALUE."
)
id_system_option = click.option(
    "--id-system", metavar="URI", help="The system of the ids, if they are not record numbers."
)
