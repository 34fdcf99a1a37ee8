"""The `careveil` command, and where each of its commands is.

A command's module imports the library inside its functions, and a service's names load when they are first used, so
that `--help` answers at once.
"""

import atexit
import gc
import importlib
import sys

import click

from careveil.errors import CareveilError

_GROUPS = {
    "": "Train and use clinical models across hospitals, without a patient record leaving them in the clear.",
    "cloud": "Set up and run the cloud that coordinates sites.",
    "model": "Import and examine model files.",
    "site": "Set up and run a hospital's site.",
    "site store": "Keep encrypted rows in the cloud, and train on them there.",
    "study": "Write study files.",
    "tumour": "Find where a tumour began, from copy numbers and mutations.",
}
_COMMANDS = {
    "demo.command": "demo",
    "enrolment": "site join, site status, site rotate-keys, cloud invite, cloud sites, cloud revoke, cloud rotate-key",
    "intake": "redact, site import, site pull, site concepts, site terminology",
    "models": "model import, model distil, model inspect, model audit, site models, site adopt, site download, "
    "cloud models, cloud download, cloud promote, cloud rollback, cloud publish, cloud quota",
    "nodes": "site init, site serve, cloud init, cloud serve, cloud worker",
    "operation": "site check, site migrate, site backup, site restore, site audit, cloud check, cloud migrate, "
    "cloud backup, cloud restore, cloud audit",
    "patients": "site export, site opt-out, site erase, site replay",
    "predictions": "predict, score, site predict",
    "runs": "site approve, site decline, site policy, site trust, site retrain, site runs, site ledger, site sent, "
    "cloud submit, cloud status, cloud start, cloud cancel, cloud report",
    "stores": "site store upload, site store train, site store list, site store delete",
    "studies": "simulate, study init, study check, study practice, study schema",
    "tokens": "sign-in, site token, site tokens, site withdraw-token, cloud token, cloud tokens, cloud withdraw-token",
    "tumour": "tumour check, tumour study, tumour import, tumour predict",
}
"""By module. `site opt-out` is the function `site_opt_out`."""
_MODULES = {words: module for module, commands in _COMMANDS.items() for words in commands.split(", ")}
_OBJECTS_OF_THE_IMPORTS = 500_000


class LazyGroup(click.Group):
    """The commands that begin with these words. Only the module of the one that is asked for is imported."""

    def __init__(self, words: str = "") -> None:
        name = words.rpartition(" ")[2] or "careveil"
        super().__init__(name, help=_GROUPS[words], context_settings={"help_option_names": ["-h", "--help"]})
        self._members = {
            each.split()[-1]: each for each in (*_GROUPS, *_MODULES) if each and each.rpartition(" ")[0] == words
        }

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._members)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (words := self._members.get(cmd_name)) is None:
            return None
        if words in _GROUPS:
            return LazyGroup(words)
        module = importlib.import_module(f"careveil_cli.{_MODULES[words]}")
        command: click.Command = getattr(module, words.replace(" ", "_").replace("-", "_"))
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except CareveilError as error:
            raise click.ClickException(str(error)) from error
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.filename is not None:
                raise click.ClickException(f"{error.filename}: {error.strerror}") from error
            from careveil.service.database import outage

            if cause := outage(error):
                raise click.ClickException(cause) from error
            raise


cli = click.version_option(package_name="careveil")(LazyGroup())


def main() -> None:
    _put_off_collecting()
    # httpx would load Rich and Pygments for a command of its own, and does without if that cannot be imported.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    atexit.register(gc.freeze)  # Otherwise Python walks every library again as it ends.
    cli(sys.argv[1:], prog_name="careveil")


def _put_off_collecting() -> None:
    """Importing makes many objects and no garbage, and looking for some took a third of a command's start."""
    usual = gc.get_threshold()

    def as_usual(*_: object) -> None:
        gc.callbacks.remove(as_usual)
        if gc.get_threshold()[0] == _OBJECTS_OF_THE_IMPORTS:
            gc.set_threshold(*usual)

    gc.callbacks.append(as_usual)
    gc.set_threshold(_OBJECTS_OF_THE_IMPORTS)
