import click
from click.testing import CliRunner

from careveil_cli.main import cli

WIDTH = 78
"""What click fills of a terminal with 80 columns."""


def groups(group, words=()):
    yield words
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from groups(command, (*words, name))


def test_no_summary_of_a_command_is_cut_off():
    found = list(groups(cli))
    assert ("site", "store") in found
    for words in found:
        listed = CliRunner().invoke(cli, [*words, "--help"], terminal_width=WIDTH).stdout.split("Commands:\n")[1]
        assert [line for line in listed.splitlines() if line.endswith("...")] == []
