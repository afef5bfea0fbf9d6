"""Connects to a Dask scheduler, and checks the software of its workers."""

import pkgutil
import socket
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.engine.software import installed_versions

CONNECT_SECONDS = 3
SAME_SOFTWARE_FIX = "install the same versions here, on the scheduler and on every worker"
_ADDRESS_FIX = "start `dask scheduler`, and give the address that it prints, such as tcp://host:8786"
_TLS_FIX = (
    "set Dask's `distributed.comm.tls.ca-file`, `.client.cert` and `.client.key`, "
    "or give `kim.run` a `Client` that has them"
)


def connect(scheduler: Any) -> Any:
    """A new `distributed.Client` for an address, a scheduler file, a cluster or another client."""
    try:
        from distributed import Client
        from distributed.versions import get_versions
    except ImportError:
        raise KimbalError(
            "running on a cluster needs Dask", "install kimbal's `dask` extra, or `pip install distributed`"
        ) from None
    options: dict[str, Any] = {"address": scheduler}
    if isinstance(scheduler, Client):
        options = {"address": scheduler.scheduler.address, "security": scheduler.security}
    elif str(scheduler).endswith(".json"):
        if not Path(scheduler).is_file():  # Dask would wait for it for ever.
            raise KimbalError(f"there is no scheduler file `{scheduler}`", "start `dask scheduler` first")
        options = {"scheduler_file": str(scheduler)}
    if not scheduler:  # Dask would start a cluster of its own.
        raise KimbalError("the scheduler's address is empty", _ADDRESS_FIX)
    get_versions()  # Its imports take seconds on a busy machine, which must not count against the scheduler.
    make_client = partial(_open_client, **options, timeout=CONNECT_SECONDS, set_as_default=False)
    try:
        with warnings.catch_warnings(action="ignore"):  # Dask warns of versions, which kimbal checks itself.
            # Dask's own limit ends once a port has accepted, though it may never speak.
            return run_in_daemon_thread(make_client).result(2 * CONNECT_SECONDS)
    except FileNotFoundError as error:  # The scheduler file is there, so this is one of TLS.
        cause = f"cannot reach the scheduler at `{scheduler}`: a TLS certificate or key file is missing"
        raise KimbalError(cause, _TLS_FIX) from error
    except OSError as error:
        if _mentions_tls(error):
            cause = f"cannot reach the scheduler at `{scheduler}`: TLS failed ({error})"
            raise KimbalError(cause, _TLS_FIX) from None
        if isinstance(scheduler, str) and "address" in options and _refuses_connection(scheduler):
            reason = "nothing listens there"
        else:
            reason = f"no scheduler answered in {CONNECT_SECONDS} seconds"
        raise KimbalError(f"cannot reach the scheduler at `{scheduler}`: {reason}", _ADDRESS_FIX) from None
    except (ValueError, TypeError, KeyError) as error:
        if isinstance(error, TypeError) and _mentions_tls(error):
            cause = f"the scheduler at `{scheduler}` uses TLS, and Dask has no certificates here"
            raise KimbalError(cause, _TLS_FIX) from None
        raise KimbalError(f"`{scheduler}` is not a scheduler's address", _ADDRESS_FIX) from None


def _open_client(**options: Any) -> Any:
    """A client that is closed at once if it cannot start.

    Left to the garbage collector, it may close while Dask holds the lock that closing needs, and deadlock.
    """
    from distributed import Client

    class ClosingClient(Client):
        def start(self, **settings: Any) -> None:
            try:
                super().start(**settings)
            except Exception:
                self.close()
                raise

    return ClosingClient(name="kimbal", **options)


def _mentions_tls(error: Exception) -> bool:
    """Dask has no error class for faults of TLS, so only the text tells them apart."""
    return "TLS" in str(error) or "SSL" in str(error)


def _refuses_connection(address: str) -> bool:
    """Whether the port is closed. Dask reports only its last try, which may have timed out instead."""
    from distributed.comm import get_address_host_port

    try:
        socket.create_connection(get_address_host_port(address), timeout=1).close()
    except (OSError, ValueError) as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def run_in_daemon_thread(function: Callable[[], Any]) -> Future[Any]:
    """Start a call that does not hold up the exit if the network never answers."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def check_workers(client: Any, addresses: list[str], required: dict[str, str]) -> list[str]:
    """Raise if a worker's software is not the `required` one, and give the workers that answered."""

    def run_on_workers(*call: Any) -> dict[str, Any]:
        replies = client.run(*call, workers=addresses, on_error="return") if addresses else {}
        return {address: reply for address, reply in replies.items() if not isinstance(reply, OSError)}

    # The first question needs nothing of kimbal's, which a worker may lack or hold in another shape.
    for address, reply in run_on_workers(pkgutil.resolve_name, "kimbal_dsl:__version__").items():
        if reply != VERSION:
            found = "no kimbal" if isinstance(reply, Exception) else f"kimbal version {reply}"
            raise KimbalError(
                f"the worker at {address} has {found}, and this is version {VERSION}", SAME_SOFTWARE_FIX
            )
    replies = run_on_workers(installed_versions)
    for address, reply in replies.items():
        check_versions(address, reply if isinstance(reply, dict) else {"kimbal": VERSION}, required)
    return list(replies)


def check_versions(address: str, installed: dict[str, str], required: dict[str, str]) -> None:
    """Raise if any version differs, but for Python's patch level: stored folds are keyed by the client's."""
    for name, version in required.items():
        found = installed.get(name, "none")
        same_python = name == "python" and found.split(".")[:2] == version.split(".")[:2]
        if found != version and not same_python:
            raise KimbalError(
                f"the worker at {address} has another version of {name}: {found}, against {version} here",
                SAME_SOFTWARE_FIX,
            )
