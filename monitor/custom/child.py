"""The process that runs one function. It answers each request with a result, or with a failure as text."""

import faulthandler
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType

from core.bins import Floats
from core.errors import InputError
from monitor.custom.function import Function, MetricFailure, described, quietly
from monitor.custom.settings import CustomMetric

_TURN_S = 0.005  # so that a lone case never waits for a whole stack
_GRACE_S = 5


def serve(parent: Connection) -> None:
    function = None
    while True:
        request, limit_s = parent.recv()
        # The parent enforces the limit. Should it be killed meanwhile, this ends even a loop that holds the GIL.
        faulthandler.dump_traceback_later(limit_s + _GRACE_S, exit=True)
        try:
            if function is None:
                function = _loaded(request)
                parent.send((function.takes, None))
            else:
                parent.send((_one_turn(function, request), None))
        except (InputError, MetricFailure) as error:
            parent.send((None, str(error)))
        faulthandler.cancel_dump_traceback_later()


def _one_turn(function: Function, cases: Floats) -> list[float]:
    """The values of the first few cases."""
    values, until_s = [], time.monotonic() + _TURN_S
    with quietly():
        for case in cases:
            values.append(function(case))
            if time.monotonic() > until_s:
                break
    return values


def _loaded(settings: CustomMetric) -> Function:
    source, _, name = settings.function.rpartition(":")
    try:
        module = _from_file(Path(source)) if source.endswith(".py") else import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {described(error)}") from None
    if not hasattr(module, name):
        raise InputError(f"{source} has no `{name}`")
    return Function(getattr(module, name), settings.arguments, settings.takes)


def _from_file(path: Path) -> ModuleType:
    sys.path.append(str(path.parent))  # it may import the files beside it
    spec = spec_from_file_location("custom_metrics", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    os.nice(5)  # reading comes first
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
    os._exit(0)  # whatever threads the function has left
