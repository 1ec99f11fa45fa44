"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import sys

import typer

from riskcert.cli.bound import bound
from riskcert.cli.certify import certify
from riskcert.cli.lab import lab
from riskcert.errors import InputError

app = typer.Typer(
    help="Train a linear model and prove how close it is to the one unlimited data would give.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(certify)
app.command()(bound)
app.add_typer(lab, name="lab")


@app.callback()
def _commands() -> None:
    """Keep every command a subcommand, however few there are."""


def main() -> None:
    """Run a command; bad input and file trouble end in one message, not a traceback."""
    try:
        app()
    except (InputError, OSError) as error:
        print(f"riskcert: {error}", file=sys.stderr)
        sys.exit(2)
