"""Asks the running gateway, for the commands that can do nothing without one."""

from typing import Any

import click

from softsense.gateway.config.load import Config
from softsense.gateway.control_port import NotRunning, ask_gateway


def ask(config: Config, *request: object) -> Any:
    """Give the gateway's answer to a request. If no gateway is running, end the command with exit status 1."""
    try:
        return ask_gateway(config, *request)
    except NotRunning:
        raise click.ClickException(
            f"no gateway is running {config.path}; start one with `softsense run {config.path}`."
        ) from None
