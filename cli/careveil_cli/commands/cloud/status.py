from pathlib import Path

import click

from careveil_cli.listing import json_option, print_json, print_table
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("run", required=False)
@click.option("--follow", is_flag=True, help="Follow RUN, or the newest, to its end. Fails unless it finishes.")
@json_option
def command(directory: Path, run: str | None, follow: bool, as_json: bool) -> None:
    """List the runs, or show RUN.

    RUN is a run's id, or a study's name for its newest run.
    """
    from careveil_cli.runs import show_run
    from careveil_cloud.runs.status import list_runs
    from careveil_cloud.service import Cloud

    cloud = Cloud(directory)
    with cloud.database.read() as connection:
        runs = list_runs(connection)
    if run or (follow and runs):
        show_run(cloud, run or runs[0].run, follow=follow, as_json=as_json)
    elif as_json:
        print_json(runs)
    else:
        rows = [(r.run, r.study, r.state, r.round, r.model_version, r.submitted, r.reason) for r in runs]
        print_table(["run", "study", "state", "round", "model", "submitted", "reason"], rows)
