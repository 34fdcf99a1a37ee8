"""Coverage-guided fuzzing with atheris. `make fuzz` runs it confined.

A finding does not end the run. Its input and traceback go to FOLDER/findings/TARGET/.
"""

import argparse
import faulthandler
import hashlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import atheris

PACKAGES = [f"careveil{part}" for part in ("", "_gateway", "_edge", "_cloud")]
INPUT_SECONDS = 15
"""Of CPU, for one input."""
RESIDENT_MB, ADDRESS_MB = 2500, 8000
MAX_DEATHS = 20
LONGEST_INPUT = 2**24


def fuzz(name, folder, seconds, spent):
    """In a process of its own, until `spent`, its CPU seconds and executions, reaches `seconds` or it dies."""

    def mutate(content, limit, seed):
        way, _, body = content.partition(b"\n")
        mutator = Mutator(random.Random(seed), lambda part: atheris.Mutate(part, len(part) + 64))
        for _ in range(1 + (seed % 4 == 0) * 2):
            body = mutator(body)
        return (way + b"\n" + body)[:limit]

    def run(content):
        spent[0], spent[1] = before + time.process_time(), spent[1] + 1
        way, _, body = content.partition(b"\n")
        if take := takers.get(way.decode(errors="replace")):
            os.truncate(last, os.pwrite(last, content, 0))
            signal.setitimer(signal.ITIMER_PROF, INPUT_SECONDS)
            try:
                take(body)
            except CareveilError:
                pass
            except BaseException as error:  # A panic in Rust is no Exception.
                places = [it for it in traceback.extract_tb(error.__traceback__) if "-packages" not in it.filename]
                place = next((it for it in reversed(places) if "/careveil" in it.filename), places[-1])
                keep(folder, name, content, f"{type(error).__name__}-{place.name}", traceback.format_exc())
        if spent[0] >= seconds:
            os._exit(0)

    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    last = os.open(folder / "last", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    (corpus := folder / "corpus" / name).mkdir(parents=True, exist_ok=True)
    with targets.opened(name, Path(tempfile.mkdtemp())) as (takers, seeds):
        for way, contents in seeds.items():
            for number, content in enumerate(contents):
                takers[way](content)
                (corpus / f"{way}-{number}").write_bytes(f"{way}\n".encode() + content)
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_MB << 20,) * 2)
        faulthandler.enable()
        faulthandler.register(signal.SIGPROF, chain=True)
        limits = f"-rss_limit_mb={RESIDENT_MB}", f"-max_len={LONGEST_INPUT}", "-len_control=0", "-timeout=300"
        options = f"-artifact_prefix={tempfile.gettempdir()}/", "-verbosity=0", "-reload=0", "-mutate_depth=2"
        atheris.Setup([name, *limits, *options, str(corpus)], run, custom_mutator=mutate)
        before = spent[0] - time.process_time()
        atheris.Fuzz()


def keep(folder, name, content, cause, report):
    """The shortest input for each way in and cause."""
    way, _, body = content.partition(b"\n")
    path = folder / "findings" / name / f"{way.decode()}.{cause}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or len(body) < path.stat().st_size:
        path.write_bytes(body)
        Path(f"{path}.txt").write_text(report, errors="replace")


def supervise(name, folder, seconds):
    forking = multiprocessing.get_context("fork")  # So that the code is instrumented once.
    spent = forking.RawArray("d", 2)
    for _ in range(MAX_DEATHS):
        process = forking.Process(target=fuzz, args=(name, folder, seconds, spent))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        content, log = (folder / "last").read_bytes(), (folder / "log").read_text(errors="replace")[-20_000:]
        keep(folder, name, content or b"seeds\n", f"death-{hashlib.sha256(content).hexdigest()[:8]}", log)
        if not content:
            break
    found = len(list((folder / "findings" / name).glob("*.txt")))
    print(f"{name:20} {spent[0]:7.1f} s of CPU {spent[1]:9,.0f} executions {found:3} findings", flush=True)
    return found


parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", default=["readers", "messages"], help="groups or targets")
parser.add_argument("--seconds", type=float, default=600, help="of CPU for each name, shared by a group's targets")
arguments = parser.parse_intermixed_args()
warnings.simplefilter("ignore")
with atheris.instrument_imports(include=PACKAGES):
    from careveil.errors import CareveilError
    from tests.fuzz import targets
    from tests.fuzz.mutation import Mutator

    findings = 0
    for chosen in arguments.names:
        names = [target.__name__ for target in targets.GROUPS.get(chosen) or [targets.TARGETS[chosen]]]
        findings += sum(supervise(name, arguments.folder, arguments.seconds / len(names)) for name in names)
sys.exit(f"{findings} findings are in {arguments.folder / 'findings'}" if findings else 0)
