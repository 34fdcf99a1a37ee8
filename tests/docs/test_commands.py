"""Every `careveil ...` in the manual, run or not, must fit the real commands."""

import re
import shlex

import click
import pytest

from careveil_cli.main import cli
from tests.docs.markdown import PAGES, blocks, code_spans

PLACEHOLDER = re.compile(r"[A-Z][A-Z_]*|.*[$…].*|\.\.\.")
SUBSTITUTION = re.compile(r"\$\(([^()\n]*)\)")
UNWRITTEN = ("…", "...")


def calls(text):
    """The words after each `careveil` in some shell code, up to the next operator."""
    text = re.sub(r"\s2>", " >", text.replace("\\\n", " "))
    for line in (*SUBSTITUTION.findall(text), *SUBSTITUTION.sub("$OUTPUT", text).splitlines()):
        for call in re.finditer(r"(?:^|(?<=[\s(]))(?<!-n )careveil +(?=[a-z-])([^|;&<>()#`]*)", line):
            yield shlex.split(call[1].replace("[", "").replace("]", ""))


def check(words, whole):
    """Raise click's own error for a wrong call. One that is not `whole` may lack arguments and an option's value."""
    command, context = cli, click.Context(cli)
    while isinstance(command, click.Group):
        if not words or words[0] in UNWRITTEN or words[0] in ("--help", "--version"):
            return
        _, command, words = command.resolve_command(context, words)
    whole = whole and not {"--help", *UNWRITTEN} & set(words)
    try:
        values, extra, _ = command.make_parser(click.Context(command)).parse_args(list(words))
    except click.BadOptionUsage:
        if whole:
            raise
        return
    if extra:
        raise click.UsageError(f"unexpected {extra}")
    for parameter in command.params:
        value = values.get(parameter.name)
        given = [item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, str)]
        if whole and parameter.required and not given:
            raise click.MissingParameter(param=parameter)
        if isinstance(parameter.type, click.Choice):
            for item in given:
                if not PLACEHOLDER.fullmatch(item):
                    parameter.type.convert(item, parameter, context)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_line_parses(page):
    written = [(block.text, True) for block in blocks(page) if block.language in ("sh", "")]
    written += [(span, False) for span in code_spans(page)]
    # Pages shorten `careveil site check` to `site check`.
    written += [
        (f"careveil {span}", False)
        for span in code_spans(page)
        if re.match(r"(site|cloud|study|model|tumour) [a-z]", span)
    ]
    problems = []
    for text, whole in written:
        for words in calls(text):
            try:
                check(words, whole)
            except click.UsageError as error:
                problems.append(f"careveil {shlex.join(words)}: {error.format_message()}")
    assert problems == []


@pytest.mark.parametrize(
    "line",
    [
        "careveil site fly north",
        "x | careveil predict a.model b.csv --sealed > out.csv",
        "careveil predict a.model",
        "careveil predict a.model b.csv c.csv",
        "careveil simulate s.yaml --site a.csv \\\n --out m --learner magic",
        'curl -H "Bearer $(careveil site token north ana --role)"',
    ],
)
def test_a_stale_command_is_found(line):
    (words,) = calls(line)
    with pytest.raises(click.UsageError):
        check(words, whole=True)
