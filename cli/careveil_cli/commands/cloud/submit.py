from pathlib import Path

import click

from careveil_cli.listing import json_option, print_json
from careveil_cli.terminal import DIRECTORY, STUDY_FILE, operator, say

SECONDS = click.FloatRange(0, 31 * 86400)


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("study_file", metavar="STUDY", type=STUDY_FILE)
@click.option("--site", "sites", multiple=True, help="Offer it to this site; repeatable.  [default: all]")
@click.option("--from-current", is_flag=True, help="Start from the study's current model.")
@click.option("--no-promote", is_flag=True, help="Leave the new model unused until `careveil cloud promote`.")
@click.option("--gather-seconds", type=SECONDS, help="How long to wait for every site's decision.  [default: a day]")
@click.option(
    "--round-seconds", type=click.FloatRange(0.1, SECONDS.max), help="A site's time to answer.  [default: 120]"
)
@click.option(
    "--patience-seconds", type=SECONDS, help="How long to wait for a site that is needed.  [default: an hour]"
)
@click.option("--follow", is_flag=True, help="Show its progress until it ends.")
@json_option
def command(
    directory: Path,
    study_file: Path,
    sites: tuple[str, ...],
    from_current: bool,
    no_promote: bool,
    follow: bool,
    as_json: bool,
    **timing: float | None,
) -> None:
    """Offer a run of STUDY to the sites, and print its id. It starts when they have approved."""
    from careveil.study import read_study
    from careveil_cli.runs import show_run
    from careveil_cloud.runs.state import Options
    from careveil_cloud.runs.status import status
    from careveil_cloud.runs.submission import submit
    from careveil_cloud.service import Cloud

    cloud, study = Cloud(directory), read_study(study_file)
    given = {name: seconds for name, seconds in timing.items() if seconds is not None}
    options = Options.model_validate(given | {"promote": not no_promote})
    run = submit(cloud, study, operator(), sites=sites, options=options, from_current=from_current)
    if follow:
        show_run(cloud, run, follow=True, as_json=as_json)
    elif as_json:
        print_json(status(cloud, run))
    else:
        click.echo(run)
        say(f"Each site's admin can now run `careveil site approve DIR {study.name}`.")
