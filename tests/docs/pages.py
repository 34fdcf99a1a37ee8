"""Runs a page of the manual as its reader would: its blocks in order, in one shell."""

import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from tests.docs.markdown import blocks

PROGRAMS = os.environ.get("CAREVEIL_TEST_BIN", str(Path(sys.executable).parent))
"""The folder of the `careveil` and `python` that pages call."""

PORTS = range(8400, 8440)
"""The default ports and their neighbours, which are moved together to free ones."""

SHELL = r"""
set -euo pipefail
trap 'status=$?; kill $(jobs -p) 2>/dev/null || true; wait; exit $status' EXIT
careveil() {
  case "${1-} ${2-} $* " in
    *" --help "* | *" init "*" --port "*) command careveil "$@" ;;
    "cloud init "*) command careveil "$@" --port 8400 ;;
    "site init "*) command careveil "$@" --port 8401 ;;
    "site serve "*" --only "* | "cloud worker "*) env careveil "$@" & ;;
    "site serve "* | "cloud serve "*)
      env careveil "$@" &
      for port in $(sed -n 's/^port = //p' "$3/settings.toml"); do
        until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do kill -0 $!; sleep 0.2; done
      done ;;
    *) command careveil "$@" ;;
  esac
}
"""


def run_page(page, folder, *, skip=(), replace=None, given="", setup="", seconds=280):
    """Run the page's `sh` and `python` blocks in `folder`, fail at the first error, and return all that they printed.

    A block with `title="NAME"` is saved as that file. Python blocks with no other block between them share a process,
    which starts with the code in `given`. `site serve` and `cloud serve` go to the background once they listen, and
    are stopped at the end.

    `setup` is shell code for what the page takes to be running already.

    A block that holds any text in `skip` is left out, and `replace` fills in placeholders. Each must match something.
    """
    found = [block for block in blocks(page) if block.title or block.language in ("sh", "python")]
    for text in (*skip, *(replace or {})):
        assert any(text in block.text for block in found), f"no block of {page} holds {text!r}"
    kept = [block for block in found if not any(text in block.text for text in skip)]
    script = "\n".join([SHELL, setup, _script(page, kept, given)])
    shift = _free_ports() - PORTS.start
    script = re.sub(
        r"(?:(?<=:)|(?<=port )|(?<=port = ))\d{4}\b",
        lambda port: str(int(port[0]) + shift) if int(port[0]) in PORTS else port[0],
        script,
    )
    for placeholder, value in (replace or {}).items():
        script = script.replace(placeholder, str(value))
    status, output = _run(script, folder, seconds)
    if status != 0:
        pytest.fail(f"{page} ended with {status}:\n{output[-6000:]}", pytrace=False)
    return output


def _script(page, found, given):
    lines = []
    for in_python, group in groupby(found, key=lambda block: block.language == "python" and not block.title):
        group = list(group)
        if in_python:
            code = "\n".join([given, *(block.text for block in group)])
            lines += [f"echo '== {page}:{group[0].line}'", f"python -c {shlex.quote(code)}"]
            continue
        for block in group:
            lines.append(f"echo '== {page}:{block.line}'")
            if block.title:
                lines.append(f"printf %s {shlex.quote(block.text)} > {shlex.quote(block.title)}")
            else:
                lines.append(re.sub(r"(?m)^(\s*careveil \w+ serve .*?) &(?=\s*(#|$))", r"\1", block.text))
    return "\n".join(lines)


def _free_ports():
    """The first of as many free ports in a row as `PORTS` has, below those that the system hands out."""
    while True:
        first = 20_000 + secrets.randbelow(10_000)
        with suppress(OSError), ExitStack() as stack:
            for offset in range(len(PORTS)):
                stack.enter_context(socket.create_server(("127.0.0.1", first + offset)))
            return first


def _run(script, folder, seconds):
    environment = os.environ | {"PATH": PROGRAMS + os.pathsep + os.environ["PATH"]}
    with TemporaryFile("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = shell.wait(seconds)
        except subprocess.TimeoutExpired:
            status = f"no end in {seconds} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
        output.seek(0)
        return status, output.read()
