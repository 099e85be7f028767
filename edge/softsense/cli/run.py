"""`softsense run` starts the gateway, and passes the process's signals on to it."""

import os
import signal
from pathlib import Path

import click

from softsense.cli.options import config_argument


@click.command()
@config_argument
def command(config: Path) -> None:
    """Run the gateway that CONFIG describes, until SIGTERM or Ctrl-C.

    It starts even if a device or the broker is down, and recovers by itself. It loads a model file that has changed.
    It reads CONFIG again on SIGHUP or `softsense reload`.
    """
    # The matrices here are tiny, and idle BLAS threads spin. numpy reads these variables when it loads, so the
    # gateway is imported only after they are set.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    from softsense.gateway.config.load import load_config
    from softsense.gateway.scan_loop import Gateway
    from softsense.gateway.system.logging import logging_to_stderr
    from softsense.gateway.system.memory import share_one_heap

    share_one_heap()
    with logging_to_stderr():
        gateway = Gateway(load_config(config))
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: gateway.stop())
        if hasattr(signal, "SIGHUP"):  # Windows has none.
            signal.signal(signal.SIGHUP, lambda *_: gateway.reload())
        gateway.run()
