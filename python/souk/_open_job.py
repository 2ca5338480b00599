"""An open job: one thread adds its tasks in batches, and another follows its results."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from typing import Any, Protocol, TypeVar

from ._api import Connection
from ._files import File, Files
from ._job import STALL_S, WaitReporter, log
from .errors import Error, ExecutorBroken, PeerDown

T = TypeVar("T")

# The most for one request. `add` waits while so much has yet to be sent.
_BATCH_TASKS_MAX = 4096
_BATCH_BYTES_MAX = 8 << 20
_RESTART_S_MAX = 120
# The peer would refuse a whole batch that passes this.
_TASKS_MAX = 4_000_000


class Listener(Protocol):
    """Its methods are called on the thread that follows the results."""

    def outcome(
        self, result: dict[str, Any], download: Callable[[str], bytes]
    ) -> tuple[Any, Exception | None]:
        """What a settled task's future gets. `download` reads a stream that `result` lacks."""

    def check_stalled(self, status: dict[str, Any], peer: Connection) -> None:
        """Raises ExecutorBroken if the job will never run."""


class TaskFuture(Future):  # type: ignore[type-arg]
    """It never counts as running, since its task can be cancelled until it has settled."""

    def __init__(self, job: OpenJob, task: int) -> None:
        super().__init__()
        self._job, self._task = job, task

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        if self._job.withdraw(self._task):
            self.set_running_or_notify_cancel()
        return True


class OpenJob:
    def __init__(self, peer: Connection, id: str, files: Files, listener: Listener) -> None:
        """Takes over `peer`, whose closing must cancel the job."""
        self.id, self._home, self._listener = id, peer.home, listener
        self._files = files
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._has_work = threading.Condition(self._lock)
        self._has_room = threading.Condition(self._lock)
        self._futures: dict[int, TaskFuture] = {}  # By task, until they are done.
        self._sent = 0
        self._unsent: list[tuple[bytes, list[File]]] = []
        self._unsent_bytes = 0
        self._withdrawn: list[int] = []
        self._closed = False
        self._broken: str | None = None
        self._ending = threading.Event()  # The threads stop.
        self._ended = threading.Event()  # Every future is done.
        self._threads = [
            threading.Thread(target=self._run, args=work, name="souk", daemon=True)
            for work in ((self._send, Connection(self._home)), (self._follow, peer))
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self._at_exit)

    def add(self, stdin: bytes, files: list[File]) -> Future[Any]:
        size = len(stdin)
        if files:
            size += sum(file.size for file in files if not file.stored)
            self._files.note_call(files)
        with self._lock:
            while len(self._unsent) >= _BATCH_TASKS_MAX or self._unsent_bytes > _BATCH_BYTES_MAX:
                self._has_room.wait()
            if self._broken:
                raise ExecutorBroken(self._broken)
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if os.getpid() != self._process:
                raise RuntimeError("an executor does not survive a fork; make another")
            # No counter of its own, which Ctrl-C could leave out of step with the list.
            task = self._sent + len(self._unsent) + 1
            if task > _TASKS_MAX:
                raise Error(
                    f"an executor takes {_TASKS_MAX:,} tasks; make another, or use `chunksize`"
                )
            future = self._futures[task] = TaskFuture(self, task)
            self._unsent.append((stdin, files))
            self._unsent_bytes += size
            self._has_work.notify()
        return future

    def withdraw(self, task: int) -> bool:
        """Returns True only the first time."""
        with self._lock:
            if self._futures.pop(task, None) is None:
                return False
            self._withdrawn.append(task)
            self._has_work.notify()
            return True

    def has_futures(self) -> bool:
        return not all(future.done() for future in self._futures.copy().values())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._has_work.notify()

    def wait(self) -> None:
        """Waits until a closed job has ended, unless a future's callback is the caller."""
        if os.getpid() == self._process and threading.current_thread() not in self._threads:
            self._ended.wait()

    def abandon(self) -> None:
        """Cancels the job and every future."""
        if os.getpid() == self._process:
            self._end(None)
            with suppress(Error), closing(Connection(self._home)) as peer:
                peer.call("POST", f"jobs/{self.id}/cancel?wait_ms=0")

    def _at_exit(self) -> None:
        """As other executors do, finishes its calls unless the program has failed."""
        if not hasattr(sys, "last_value"):
            self.close()
            self.wait()

    def _end(self, cause: str | None) -> None:
        """The futures that are left fail with the cause, or without one are cancelled."""
        with self._lock:
            if self._ending.is_set():
                return
            self._ending.set()
            self._broken, self._closed = cause, True
            self._unsent, self._unsent_bytes = [], 0
            self._has_room.notify_all()
            self._has_work.notify()
        try:
            for future in self._futures.copy().values():
                if cause:
                    self._settle(future, None, ExecutorBroken(cause))
                else:
                    future.cancel()
        finally:
            self._ended.set()
            atexit.unregister(self._at_exit)

    def _settle(self, future: TaskFuture, value: object, error: Exception | None) -> None:
        try:
            if error is None:
                future.set_result(value)
            else:
                future.set_exception(error)
        except InvalidStateError:
            return  # It has just been cancelled, and `withdraw` removes it.
        self._futures.pop(future._task, None)

    def _run(self, work: Callable[[Connection], None], peer: Connection) -> None:
        with closing(peer):
            try:
                work(peer)
            except BaseException as error:
                self._end(str(error) if isinstance(error, Error) else repr(error))

    def _persist(self, request: Callable[[], T], quiet: bool = True) -> T:
        """Repeats a request while the peer restarts."""
        deadline = None
        while True:
            try:
                return request()
            except PeerDown as error:
                if deadline is None and not quiet:
                    log.warning("souk: job %.8s waits: %s", self.id, error)
                deadline = deadline or time.monotonic() + _RESTART_S_MAX
                if time.monotonic() > deadline or self._ending.wait(0.1):
                    raise

    def _send(self, peer: Connection) -> None:
        told_closed = False
        while True:
            with self._lock:
                while not (self._unsent or self._withdrawn or self._closed != told_closed):
                    if self._ending.is_set():
                        return
                    self._has_work.wait()
                if self._ending.is_set():
                    return
                tasks, self._unsent, self._unsent_bytes = self._unsent, [], 0
                body: dict[str, object] = {}
                if tasks:
                    body["first"] = self._sent + 1
                    self._sent += len(tasks)
                if self._withdrawn:
                    body["cancel"] = self._withdrawn[:_BATCH_TASKS_MAX]
                    del self._withdrawn[:_BATCH_TASKS_MAX]
                if self._closed != told_closed:
                    body["close"] = told_closed = True
                self._has_room.notify_all()
            try:
                self._post(peer, body, tasks)
            except Error:
                # A job that has ended may still have results for the other thread to deliver.
                if peer.call("GET", f"jobs/{self.id}?estimate=0")["finished"]:
                    return
                raise
            del tasks

    def _post(
        self, peer: Connection, body: dict[str, object], tasks: list[tuple[bytes, list[File]]]
    ) -> None:
        if dropped := self._files.take_dropped():
            body["release"] = dropped
        if tasks:
            body["hold"] = True
            body["tasks"] = [
                {"stdin": stdin, "files": {file.name: file.stored or file.path for file in files}}
                if files
                else {"stdin": stdin}
                for stdin, files in tasks
            ]
        answer = self._persist(lambda: peer.call("POST", f"jobs/{self.id}/tasks", body))
        if stored := answer.get("files"):
            for _, files in tasks:
                for file in files:
                    if file.path in stored:
                        self._files.note_held(file, stored[file.path])

    def _get(self, peer: Connection, request: Callable[[str, str], T], route: str) -> T:
        def attempt() -> T:
            # A peer that has restarted no longer knows that the job ends with this connection.
            if peer.sock is None:
                peer.call("POST", f"jobs/{self.id}/cancel-on-close")
            return request("GET", f"jobs/{self.id}{route}")

        return self._persist(attempt, quiet=False)

    def _follow(self, peer: Connection) -> None:
        cursor, reporter = 0, WaitReporter()
        while not self._ending.is_set():
            was_waiting = bool(self._futures)
            page = self._get(peer, peer.call, f"/results?after={cursor}&wait_ms={STALL_S * 1000}")
            cursor = page["next"]
            for result in page["results"]:
                self._deliver(peer, result)
            if page["finished"]:
                # This lets the peer clear the results away.
                with suppress(PeerDown):
                    peer.call("POST", f"jobs/{self.id}/fetched")
                ended = "was cancelled" if page["state"] == "cancelled" else page["state"]
                expected = self._closed and not self.has_futures()
                self._end(None if expected else f"job {self.id[:8]} {ended}")
            elif was_waiting and self._futures and not page["results"]:
                status = self._get(peer, peer.call, "?estimate=0")
                with suppress(PeerDown):
                    self._listener.check_stalled(status, peer)
                reporter.report(status)

    def _deliver(self, peer: Connection, result: dict[str, Any]) -> None:
        future = self._futures.get(result["task"])
        if future is None:
            return
        if result["state"] == "cancelled":
            future.cancel()
            return

        def download(stream: str) -> bytes:
            return self._get(peer, peer.call_for_bytes, f"/tasks/{result['task']}/{stream}")

        try:
            self._settle(future, *self._listener.outcome(result, download))
        except PeerDown:
            raise
        except Error as error:  # Only this result is unreadable.
            self._settle(future, None, error)
