"""A Dask cluster as a lane. Workers get the data over the network, once each, and touch no disk of ours."""

import ctypes
import pickle
import pkgutil
import platform
import socket
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from kimbal_dsl.core.errors import KimbalError, RunFailure
from kimbal_dsl.core.thread_limits import one_thread
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.engine.executors.scheduler import Workers
from kimbal_dsl.engine.software import foreign_methods, installed_versions, own_versions, versions
from kimbal_dsl.engine.tasks import Done, Task, Workload, perform
from kimbal_dsl.methods.registry import provider, registry

_CONNECT_SECONDS = 3
_CENSUS_SECONDS = 0.5
_SAME_SOFTWARE = "install the same versions here, on the scheduler and on every worker"


def workers_for(jobs: int | None, scheduler: Any) -> Workers:
    """Local workers, or those of a scheduler: an address, a scheduler file, or Dask's cluster object.

    A cluster that cannot serve is refused here, before a run folder is made.
    """
    if jobs is not None and jobs < 1:
        raise KimbalError(f"`jobs` cannot be {jobs}", "give 1 or more, or leave it out")
    if scheduler is None:
        return Workers(jobs)
    if jobs is not None:
        raise KimbalError(
            "`jobs` and `scheduler` cannot both be given", "the cluster sets how many workers run"
        )
    with _connect(scheduler) as client:
        _require_same_software(client, list(client.nthreads()), own_versions())
    return Workers(remote=partial(ClusterLane, scheduler))


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
        from distributed.versions import get_versions
    except ImportError:
        raise KimbalError(
            "running on a cluster needs Dask", "install kimbal's `dask` extra, or `pip install distributed`"
        ) from None
    place: dict[str, Any] = {"address": scheduler}
    if isinstance(scheduler, Client):
        place = {"address": scheduler.scheduler.address, "security": scheduler.security}
    elif str(scheduler).endswith(".json"):
        if not Path(scheduler).is_file():  # Dask would wait for it for ever.
            raise KimbalError(f"there is no scheduler file `{scheduler}`", "start `dask scheduler` first")
        place = {"scheduler_file": str(scheduler)}
    fix = "start `dask scheduler`, and give the address that it prints, such as tcp://host:8786"
    if not scheduler:  # Dask would start a cluster of its own.
        raise KimbalError("the scheduler's address is empty", fix)
    get_versions()  # Its imports take seconds on a busy machine, which must not count against the scheduler.
    try:
        connect = partial(Client, **place, timeout=_CONNECT_SECONDS, set_as_default=False, name="kimbal")
        with _quietly():  # Dask's own limit ends once a port has accepted, though it may never speak.
            return _in_background(connect).result(2 * _CONNECT_SECONDS)
    except OSError:
        refused = isinstance(scheduler, str) and "address" in place and _refuses(scheduler)
        why = "nothing listens there" if refused else f"no scheduler answered in {_CONNECT_SECONDS} seconds"
        raise KimbalError(f"cannot reach the scheduler at `{scheduler}`: {why}", fix) from None
    except (ValueError, TypeError, KeyError):
        raise KimbalError(f"`{scheduler}` is not a scheduler's address", fix) from None


def _refuses(address: str) -> bool:
    """Dask reports only its last try, which may have had too little time left to be refused."""
    from distributed.comm import get_address_host_port

    try:
        socket.create_connection(get_address_host_port(address), timeout=1).close()
    except (OSError, ValueError) as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def _in_background(work: Callable[[], Any]) -> Future[Any]:
    """On a thread that does not hold up the exit if the network never answers."""
    future: Future[Any] = Future()

    def serve() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    return future


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask warns of versions, which are checked here, and of large graphs, which this one is on purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _require_same_software(client: Any, addresses: list[str], ours: dict[str, str]) -> list[str]:
    """Stored folds are named by this machine's versions, so no others may compute them.

    Gives the workers that answered.
    """

    def ask(*call: Any) -> dict[str, Any]:
        answers = client.run(*call, workers=addresses, on_error="return") if addresses else {}
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}

    # The first question needs nothing of kimbal's, which a worker may lack or hold in another shape.
    for address, answer in ask(pkgutil.resolve_name, "kimbal_dsl:__version__").items():
        if answer != VERSION:
            has = "no kimbal" if isinstance(answer, Exception) else f"kimbal version {answer}"
            raise KimbalError(
                f"the worker at {address} has {has}, and this is version {VERSION}", _SAME_SOFTWARE
            )
    answers = ask(installed_versions)
    for address, answer in answers.items():
        theirs = answer if isinstance(answer, dict) else {"kimbal": VERSION}
        for name, version in ours.items():
            found = theirs.get(name, "none")
            if found != version and not (name == "python" and found.split(".")[:2] == version.split(".")[:2]):
                raise KimbalError(
                    f"the worker at {address} has another version of {name}: {found}, against {version} here",
                    _SAME_SOFTWARE,
                )
    return list(answers)


class Parcel:
    """The workload as bytes, which Dask passes on without looking inside. Each worker opens it once."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._packed,)

    def __sizeof__(self) -> int:
        return 2 * len(self._packed)

    @cached_property
    def workload(self) -> Workload:
        registry()
        one_thread()
        _keep_freed_memory()
        return pickle.loads(self._packed)


def _keep_freed_memory() -> None:
    """Dask has glibc return all but 64 kB of freed memory, and folds then spend a sixth of their time
    getting it back. These are the limits that glibc would reach by itself.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 64 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def _perform_packed(parcel: Parcel, tasks: bytes) -> bytes:
    return pickle.dumps(perform(parcel.workload, pickle.loads(tasks)))


class ClusterLane:
    """Each batch goes to one worker whose software was checked. Workers may come and go."""

    batch_seconds = 0.3

    def __init__(self, scheduler: Any, workload: Workload) -> None:
        foreign = foreign_methods(pipeline for _, pipeline in workload)
        if local := next((method for method in foreign if not provider(method)), None):
            raise KimbalError(
                f"`{local.verb} {local.name}` was declared in this process, so no worker has it",
                "put it in a package with an entry point, and install that on the workers",
            )
        self._scheduler, self._versions = scheduler, versions(foreign)
        self._client = _connect(scheduler)
        self._threads: dict[str, int] = {}
        self._flying: dict[Future[list[Done]], tuple[str, Any]] = {}
        self._copies: dict[str, Any] = {}
        # As a task, unlike scattered data, it is made again if every worker that held it dies.
        with _quietly():
            self._parcel = self._client.submit(
                Parcel, pickle.dumps(workload), key=f"kimbal-data-{uuid4().hex}"
            )
        self._counted, self._census = time.monotonic(), _in_background(self._count_workers)
        wait([self._census], _CONNECT_SECONDS)

    @property
    def width(self) -> int:
        """The census runs apart, so that a slow network or a worker that is starting holds nothing up."""
        if self._census.done():
            self._threads = self._census.result()
            self._copies = {address: own for address, own in self._copies.items() if address in self._threads}
            for future, (address, remote) in self._flying.items():
                if address not in self._threads and not future.done():
                    _settle(future, BrokenExecutor())
                    _in_background(remote.cancel)
            if time.monotonic() - self._counted > _CENSUS_SECONDS:
                self._counted, self._census = time.monotonic(), _in_background(self._count_workers)
        return sum(self._threads.values())

    def _count_workers(self) -> dict[str, int]:
        if self._client.status != "running":
            raise self._lost()
        try:
            present = self._client.nthreads()
            new = [address for address in present if address not in self._threads]
            known = {*self._threads, *_require_same_software(self._client, new, self._versions)}
        except (OSError, RuntimeError, AttributeError):  # The client drops its connection at any moment.
            raise self._lost() from None
        return {address: threads for address, threads in present.items() if address in known}

    def _lost(self) -> RunFailure:
        return RunFailure(
            f"the connection to the scheduler at `{self._scheduler}` was lost",
            "start it again, then rerun with this run's folder as `--out`: finished folds are kept",
        )

    def submit(self, tasks: list[Task]) -> Future[list[Done]]:
        self._flying = {future: job for future, job in self._flying.items() if not future.done()}
        load = Counter(address for address, _ in self._flying.values())
        address = min(self._threads, key=lambda address: load[address] / self._threads[address])
        future: Future[list[Done]] = Future()

        def start(*call: Any) -> Any:
            return self._client.submit(*call, key=f"kimbal-{uuid4().hex}", workers=[address])

        try:
            if address not in self._copies:  # Dask would drop a mere replica whenever its worker is idle.
                self._copies[address] = start(copy, self._parcel)
            remote = start(_perform_packed, self._copies[address], pickle.dumps(tasks))
        except Exception:  # Dask has several errors for a closed connection, with no common base.
            raise self._lost() from None
        self._flying[future] = (address, remote)
        # A thread each, since fetching a result waits until the census if its worker has just died.
        _in_background(partial(self._land, future, remote))
        return future

    def _land(self, future: Future[list[Done]], remote: Any) -> None:
        from distributed import KilledWorker

        outcome: list[Done] | Exception
        try:
            outcome = pickle.loads(remote.result())
        except KilledWorker:
            outcome = BrokenExecutor()
        except BaseException as error:
            outcome = self._lost()
            if remote.status == "error":
                cause = f"the cluster could not run a fold ({type(error).__name__}: {error})"
                outcome = RunFailure(cause, _SAME_SOFTWARE)
        _settle(future, outcome)

    def close(self) -> None:
        self._flying.clear()
        wait([_in_background(self._client.close)], 1)


def _settle(future: Future[list[Done]], outcome: list[Done] | Exception) -> None:
    """The census and the fetching thread may both have news of one batch; the first counts."""
    with suppress(InvalidStateError):
        future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)
