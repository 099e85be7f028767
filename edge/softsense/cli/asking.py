"""Asking the gateway that is running a config."""

from typing import Any

import click

from softsense.gateway.config.load import Config
from softsense.gateway.control_port import NotRunning, ask_gateway


def ask(config: Config, *request: object) -> Any:
    """The exit status is 1 if there is none."""
    try:
        return ask_gateway(config, *request)
    except NotRunning:
        raise click.ClickException(
            f"no gateway is running {config.path}; start one with `softsense run {config.path}`."
        ) from None
