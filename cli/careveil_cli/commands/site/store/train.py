from pathlib import Path

import click

from careveil_cli.options import patience_option
from careveil_cli.terminal import DIRECTORY, operator, progress, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("study")
@click.option("--detach", is_flag=True, help="Leave it to the site's worker; `site store list` shows how it stands.")
@patience_option
def command(directory: Path, study: str, detach: bool, patience: float) -> None:
    """Have the cloud train on the store of a study.

    STUDY is its name. It prints the model's name and version. A training that was cut short goes on from its last step,
    here or in the site's worker.
    """
    from contextlib import closing

    from careveil_edge.service import Edge
    from careveil_edge.stores import listing, training

    with closing(Edge(directory)) as edge:
        if detach:
            training.start(edge, operator(), study)
            say("The site's worker will train it.")
            return
        with progress() as shown:
            task = shown.add_task("Training in the cloud, encrypted", total=None)

            def on_step(steps: int) -> None:
                shown.update(task, description=f"Training in the cloud, encrypted: step {steps}")

            model = training.train(edge, operator(), study, on_step=on_step, patience=patience)
        with edge.database.read() as connection:
            finished = listing.training_of(connection, study)
    for note in finished.notes if finished else ():
        say(note)
    click.echo(model)
