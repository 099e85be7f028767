"""The `softsense` command. Each subcommand is imported only when it is run."""

import io
import sys
from importlib import import_module
from typing import Any, NamedTuple

import click

from softsense import __version__
from softsense.errors import InputError, needs_extra


class Entry(NamedTuple):
    """Where a subcommand is. Its summary is here too, so that `--help` need not import it."""

    module: str  # has a click `command`
    extra: str  # what it needs beyond the base install, if anything
    summary: str


COMMANDS = {
    "demo": Entry("softsense_train.cli.demo", "demo", "Watch a simulated plant go from history to live MQTT."),
    "inspect": Entry("softsense_train.cli.inspect", "train", "Show the tags, gaps and bad values in an export."),
    "train": Entry("softsense_train.cli.train", "train", "Train a sensor on plant history."),
    "batch": Entry("softsense_train.cli.batch", "train", "Train many sensors from a list."),
    "compare": Entry("softsense_train.cli.compare", "train", "Score models and methods side by side."),
    "predict": Entry("softsense_train.cli.predict", "train", "Replay history through a sensor."),
    "what-if": Entry("softsense_train.cli.what_if", "train", "Say what the estimate would do if an input changed."),
    "show": Entry("softsense.cli.show", "", "Describe a model file."),
    "browse": Entry("softsense.cli.browse", "opcua", "List an OPC UA server's endpoints, certificate and nodes."),
    "init": Entry("softsense.cli.init", "", "Write a gateway's config from models and an I/O list."),
    "commission": Entry("softsense.cli.commission", "", "Check a gateway's whole installation, and say what to fix."),
    "reconcile": Entry("softsense_train.cli.reconcile", "train", "Check that a gateway's tags match the historian's."),
    "kit": Entry("softsense.cli.kit", "", "Build an offline installer for a Raspberry Pi."),
    "run": Entry("softsense.cli.run", "", "Run the gateway: read tags, estimate, publish."),
    "status": Entry("softsense.cli.status", "", "Show a running gateway's tags, sensors, links and backlog."),
    "fleet": Entry("softsense.cli.fleet", "", "Show every gateway and sensor on a broker, worst first."),
    "support": Entry("softsense.cli.support", "", "Write one file for support, with no secret in it."),
    "why": Entry("softsense.cli.why", "", "Say what has moved a gateway's estimate, input by input."),
    "lab": Entry("softsense.cli.lab", "", "Give a running gateway a lab result, or take one back."),
    "accept": Entry("softsense.cli.accept", "", "Tell a running gateway that a tag's step is real."),
    "deploy": Entry("softsense.cli.deploy", "", "Change a sensor's model without a restart, or roll it back."),
    "reload": Entry("softsense.cli.reload", "", "Make a running gateway read its config again."),
    "export": Entry("softsense.cli.export", "", "Write what a gateway has recorded as CSV."),
    "resend": Entry("softsense.cli.resend", "", "Publish recorded estimates again, for a SCADA that missed them."),
    "audit": Entry("softsense_train.cli.audit", "train", "Test estimates against runs of a reference method."),
    "sign": Entry("softsense.cli.sign", "signing", "Sign a model, for gateways that require a signature."),
    "certificate": Entry("softsense.cli.certificate", "opcua", "Make the gateway's OPC UA certificate."),
    "simulate": Entry("softsense_train.cli.simulate", "train", "Write a simulated history, or serve one as a PLC."),
}


class BadInput(click.ClickException):
    """Click prints this without a traceback, and exits with the status that it gives to bad usage."""

    exit_code = 2


class LazyGroup(click.Group):
    """Imports a subcommand on demand, and turns its `InputError` into a plain message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        entry = COMMANDS[cmd_name]
        try:
            command: click.Command = import_module(entry.module).command
        except ModuleNotFoundError as error:
            if not entry.extra:
                raise
            raise BadInput(str(needs_extra(f"`softsense {cmd_name}`", entry.extra, error))) from None
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInput(str(error)) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="softsense")
def softsense() -> None:
    """Soft sensors for power and process plants. Start with `softsense demo`."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the characters of a tag's name
    # Click would expand the tag globs of --inputs against file names on Windows.
    softsense(prog_name="softsense", windows_expand_args=False)
