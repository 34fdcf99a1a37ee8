"""The `careveil` command.

Each module under `commands/` defines one `command`, and each folder there is a group. They import the library inside
their functions, so that `--help` answers at once.
"""

import atexit
import gc
import importlib
import pkgutil
import sys

import click

from careveil.errors import CareveilError

_OBJECTS_OF_THE_IMPORTS = 500_000


class Folder(click.Group):
    """The commands of one package. `import_.py` is `import`, and `add_user.py` is `add-user`."""

    def __init__(self, package: str) -> None:
        module = importlib.import_module(package)
        super().__init__(help=module.__doc__, context_settings={"help_option_names": ["-h", "--help"]})
        found = pkgutil.iter_modules(module.__path__, f"{package}.")
        self._modules = {info.name.rpartition(".")[2].rstrip("_").replace("_", "-"): info for info in found}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        info = self._modules.get(cmd_name)
        if info is None:
            return None
        return Folder(info.name) if info.ispkg else importlib.import_module(info.name).command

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


cli = click.version_option(package_name="careveil")(Folder("careveil_cli.commands"))


def main() -> None:
    _put_off_collecting()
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
