"""The ``hydrowatch`` command."""

import gc
import logging
import os
import pkgutil
import sys
from importlib import import_module

from hydrowatch.cli.app import app
from hydrowatch.core.errors import HydrowatchError, without_passwords

_INTERRUPTED = 130


def main() -> None:
    # The matrices here are small: BLAS threads only spin and take the cores of --jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports and batches make many objects and few cycles
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("hydrowatch").setLevel(logging.INFO)
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")  # each adds its commands to the app
    try:
        app(prog_name="hydrowatch")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print("Interrupted. What was stored is kept, and the command can be repeated.", file=sys.stderr)
        raise
    except HydrowatchError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        sys.exit(f"error: {without_passwords(cause)}")
