"""The command group, and the one place where a user's mistake becomes exit code 2."""

from importlib import import_module
from typing import Any

import click

from moorage.collector import collect_rarely
from moorage.model.errors import InputError

# Imported on use, so that an offline command never loads the Kubernetes client.
_COMMANDS = {
    "run": "run",
    "simulate": "simulate",
    "explain": "explain",
    "compare": "compare",
    "snapshot": "snapshot",
    "config": "config",
    "plugins": "plugins",
    "rbac": "rbac",
    "new-plugin": "new_plugin",
}


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"moorage_cli.{_COMMANDS[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        collect_rarely()
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from None
        except MemoryError:
            pass  # Leaving the handler frees what the traceback holds, so that we can print.
        raise _BadInput(
            "ran out of memory. Allow about 15 MB for each MB of input, or give less: "
            "`moorage snapshot` writes only what scheduling reads."
        )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="moorage")
def main() -> None:
    """A Kubernetes scheduler that you extend in Python."""
