"""A concurrent.futures.Executor whose calls are the tasks of one open job."""

from __future__ import annotations

import codecs
import concurrent.futures
import json
import os
import pathlib
import re
import sys
import tempfile
import time
import weakref
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TextIO, TypeVar, cast

import cloudpickle

from . import _worker
from ._api import Connection, Path, bytes_of, find_home
from ._calls import Packer
from ._files import Files
from ._job import Job, describe
from ._open_job import OpenJob
from ._pickling import OwnCode
from ._replies import ReplyReader, split
from .errors import ExecutorBroken, TaskFailed, printable

if TYPE_CHECKING:
    from typing_extensions import ParamSpec

    P = ParamSpec("P")
T = TypeVar("T")

_PROGRAM = "souk-worker.pyz"
_NOT_FOR_CALLS = {"command", "open", "worker", "universe", "output", "stdout", "stderr", "steps"}
_ID_DIGITS_MIN = 12  # As `souk peers` shows them.
# A failure's message quotes this much of the end of its task's standard error.
_QUOTED_BYTES = 2000
# What a call has printed is shown this much at a time, since it takes more memory as text.
_SHOWN_BYTES = 1 << 16


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value] if value else []


def _version(later: int = 0) -> str:
    return f"{sys.version_info[0]}.{sys.version_info[1] + later}"


def _write_worker(folder: str) -> str:
    """The worker and cloudpickle as one program, whose bytes are the same each time."""
    path = os.path.join(folder, _PROGRAM)
    with zipfile.ZipFile(path, "w") as program:
        program.writestr(zipfile.ZipInfo("__main__.py"), "import _worker.__main__")
        for package in map(pathlib.Path, (*_worker.__path__, *cloudpickle.__path__)):
            for source in sorted(package.glob("*.py")):
                entry = zipfile.ZipInfo(f"{package.name}/{source.name}")
                program.writestr(entry, source.read_bytes())
    return path


def _worker_job(options: dict[str, Any], program: str) -> dict[str, Any]:
    if wrong := options.keys() & _NOT_FOR_CALLS:
        raise TypeError(f"an Executor does not take `{min(wrong)}`; see souk.submit")
    require = _listed(options.get("require"))
    if not options.get("software") and not options.get("image"):
        require += [f"python_version>={_version()}", f"python_version<{_version(later=1)}"]
    return describe(
        {
            "name": os.path.basename(getattr(sys.modules["__main__"], "__file__", "python")),
            **options,
            # Unbuffered, so that what a call prints, even from C, is its own and survives a crash.
            "command": ["python3", "-u", _PROGRAM, f"{sys.implementation.name} {_version()}"],
            "input": [*_listed(options.get("input")), program],
            "require": require,
            "open": True,
            "worker": True,
        }
    )


def _are_ids(peers: list[str], peer: Connection) -> bool:
    """Any member can take any name, even one that looks like the start of an absent peer's id."""
    if not peers:
        return False
    known = [member["id"] for member in json.loads(peer.call_for_bytes("GET", "peers"))]
    return all(
        re.fullmatch("self|[0-9a-f]{64}", text)
        or (len(text) >= _ID_DIGITS_MIN and any(id.startswith(text) for id in known))
        for text in (str(given).lower() for given in peers)
    )


def _show(printed: bytes, stream: TextIO) -> None:
    # A closed pipe must not cost the result.
    with suppress(OSError, ValueError):
        pieces = (printed[at : at + _SHOWN_BYTES] for at in range(0, len(printed), _SHOWN_BYTES))
        for text in codecs.iterdecode(pieces, "utf-8", "replace"):
            stream.write(printable(text))


def _in_order(
    submitted: deque[Future[Any]], later: Iterator[Future[Any]], deadline: float | None
) -> Iterator[Any]:
    try:
        while submitted:
            submitted.extend(islice(later, 1))
            yield submitted[0].result(deadline and deadline - time.monotonic())
            submitted.popleft()
    finally:
        for future in submitted:
            future.cancel()


class _Listener:
    def __init__(self, replies: ReplyReader, bytes_max: int) -> None:
        self._replies, self._bytes_max = replies, bytes_max

    def outcome(
        self, result: dict[str, Any], download: Callable[[str], bytes]
    ) -> tuple[Any, Exception | None]:
        def read(name: str) -> bytes:
            if name in result:
                return bytes_of(result[name])
            return download(name) if result.get(name + "_bytes") else b""

        if result.get("stdout_bytes", 0) + result.get("stderr_bytes", 0) > self._bytes_max:
            return None, self._replies.too_large()
        stdout, stderr = read("stdout"), read("stderr")
        failed = result["state"] != "succeeded"
        start, end, kind = (len(stdout), 0, b"") if failed else split(stdout)
        if start:
            _show(stdout[:start], sys.stdout)
        if failed:
            last = stderr[-_QUOTED_BYTES:].decode(errors="replace").strip()
            said = f"; its worker printed:\n{last}" if last else ""
            return None, TaskFailed(printable(f"task {result['task']}: {result['failure']}{said}"))
        if stderr:
            _show(stderr, sys.stderr)
        return self._replies.read(stdout, start, end, kind)

    def check_stalled(self, status: dict[str, Any], peer: Connection) -> None:
        """A job waits for sellers that are busy or away, but fails if none has its Python."""
        reason = status["waiting"] or ""
        counts = re.findall(r"(\d+)(?: or more)? sellers? saw it; none has python_version", reason)
        counts += re.findall(r"(\d+) lacks? python_version", reason)
        if not counts or status["started_below"] > 0:
            return
        members = json.loads(peer.call_for_bytes("GET", "peers"))
        sellers = sum(member["state"] == "selling" for member in members)
        if " or more seller" in reason or sum(map(int, counts)) >= sellers:
            raise ExecutorBroken(
                f"no seller has Python {_version()}, and a function runs only on the version that "
                "sent it; give `software` a conda environment or a venv, as in "
                "souk.Executor(software=sys.prefix)"
            )


class Executor(concurrent.futures.Executor):
    """Runs calls on the market's sellers, each as a task on a warm worker.

    `options` are the keys of a JSON job, such as `cpus`, `ram`, `software` and `input`.

    Results may hold only plain data and NumPy arrays, unless they are unpickled, which lets their
    seller run code here. `unpickle` chooses. By default they are unpickled only if `allow_seller`
    lists the sellers' ids, and the keeper is this peer or `keeper` gives its id.

    `max_result_bytes` is the most memory that one result may take: a quarter of this machine's.
    """

    def __init__(
        self,
        *,
        home: Path | None = None,
        unpickle: bool | None = None,
        max_result_bytes: int | None = None,
        **options: Any,
    ) -> None:
        self._home = find_home(home)
        peer = Connection(self._home)
        try:
            sellers_trusted = _are_ids(_listed(options.get("allow_seller")), peer)
            keeper_trusted = _are_ids(_listed(options.get("keeper")), peer)
            with tempfile.TemporaryDirectory(prefix="souk-") as folder:
                job = _worker_job(options, _write_worker(folder))
                answer = peer.call("POST", "jobs?attended=1&cancel_on_close=1", job)
        except BaseException:
            peer.close()
            raise
        if unpickle is None:
            # A keeper could replace any result.
            unpickle = sellers_trusted and (keeper_trusted or answer["kept_here"])
        if max_result_bytes is None:
            max_result_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
        sent = [*job["input"], *_listed(job.get("software")), *cloudpickle.__path__]
        own = OwnCode(os.path.join(job["folder"], path) for path in sent)
        files = Files()
        self._packer = Packer(own, files, unpickle)
        listener = _Listener(ReplyReader(own, unpickle, max_result_bytes), max_result_bytes)
        self._job = OpenJob(peer, answer["id"], files, listener)
        weakref.finalize(self, self._job.close).atexit = False

    @property
    def job(self) -> Job:
        """The job whose tasks the calls are."""
        return Job(self._job.id, home=self._home)

    @property
    def _max_workers(self) -> int:
        """How many calls Dask keeps submitted: enough that each slot has its next one ready."""
        with closing(Connection(self._home)) as peer:
            return max(2 * int(peer.call("GET", "top")["slots"]), 8)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Pickles the call at once, so later changes to its arguments do not reach it."""
        return self._job.add(*self._packer.pack(fn, args, kwargs))

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Each task makes `chunksize` calls. With `buffersize`, only that many tasks are submitted
        ahead of the result that is being read, so the iterables may be of any length.
        """
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be at least 1")

        # As a local function it travels by value.
        def call_each(fn: Callable[..., T], chunk: list[Any]) -> list[T]:
            return [fn(*args) for args in chunk]

        futures: Iterator[Future[Any]]
        deadline = None if timeout is None else time.monotonic() + timeout
        calls = zip(*iterables)
        if chunksize == 1:
            futures = (self.submit(fn, *args) for args in calls)
        else:
            chunks = iter(lambda: list(islice(calls, chunksize)), [])
            futures = (self.submit(call_each, fn, chunk) for chunk in chunks)
        results = _in_order(deque(islice(futures, buffersize)), futures, deadline)
        return results if chunksize == 1 else (value for chunk in results for value in chunk)

    def put(self, value: T) -> T:
        """Pickles a large value once. What it returns stands for it as an argument of calls."""
        return cast(T, self._packer.put(value))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` also stops the calls that are running, and so does Ctrl-C."""
        if cancel_futures and self._job.has_futures():
            self._job.abandon()
        self._job.close()
        try:
            if wait:
                self._job.wait()
        except KeyboardInterrupt:
            self._job.abandon()
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._job.abandon()
        else:
            self.shutdown()
