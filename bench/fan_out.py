"""fan_out.py SYSTEM INPUT CASE: times one system on one case, and prints an Outcome as JSON.

CASE is a Case as JSON. swarm.py runs this in an empty folder and in namespaces of its own, so /proc
lists only the processes of this measurement, and they all end with it.
"""

import hashlib
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lan import LINK_MBIT, Host, make_bridge
from measuring import MIB, family, proc_mib, wait_until
from systems import SYSTEMS, Setup, System

POLL_S = 0.05
TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Case(NamedTuple):
    sellers: int = 16
    mib: int = 32
    files: int = 1
    keeper: bool = False
    nat: bool = False  # Every other seller is behind a router of its own.
    slow: bool = False  # One seller has a tenth of the others' rate, and is not timed.
    faults: bool = False  # One seller serves wrong bytes, and a third are killed.
    loopback: bool = False
    limit_s: float = 60
    seller_options: list[str] = []


class Outcome(NamedTuple):
    seconds: float  # Infinite if it was cut off.
    buyer_copies: float
    busy_share: float
    cpu_s: float
    peak_mib: float
    note: str


class Task(NamedTuple):
    sleep_pid: int
    started_s: float


def now_s() -> float:
    """On the clock by which /proc dates a process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def stat_fields(pid: int) -> list[str]:
    """Field n of proc(5)'s stat is at index n - 3."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def task_under(pid: int) -> Task | None:
    with suppress(FileNotFoundError, ProcessLookupError):  # A process ended while it was read.
        for member in family(pid):
            if Path(f"/proc/{member}/cmdline").read_bytes().startswith(b"sleep\0"):
                return Task(member, int(stat_fields(member)[19]) / TICKS_PER_S)
    return None


class Usage(NamedTuple):
    idle_ticks: int  # Of the whole machine.
    all_ticks: int
    own_ticks: int  # Of this measurement's processes, apart from this one.


def usage() -> Usage:
    machine = [int(ticks) for ticks in Path("/proc/stat").read_text().split()[1:9]]
    own = 0
    for process in Path("/proc").glob("[0-9]*"):
        if int(process.name) != os.getpid():
            with suppress(FileNotFoundError, ProcessLookupError):
                own += sum(map(int, stat_fields(int(process.name))[11:15]))
    return Usage(machine[3] + machine[4], sum(machine), own)


def digest(path: Path) -> str:
    """A file's SHA-256, or for a folder one that covers the names and contents of its files."""
    if path.is_dir():
        listing = [(name, digest(path / name)) for name in sorted(os.listdir(path))]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    state = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(MIB // 16):
            state.update(block)
    return state.hexdigest()


def make_setup(case: Case, source: Path) -> Setup:
    make_bridge()
    hosts = [Host(number) for number in range(1 + case.sellers + case.keeper)]
    sellers = hosts[1:1 + case.sellers]
    for host in [] if case.loopback else hosts:
        host.connect()
    for host in sellers[1::2] if case.nat else []:
        host.move_behind_nat()
    if case.slow:
        sellers[0].shape(LINK_MBIT // 10)
    return Setup(source, hosts[0], hosts[-1] if case.keeper else None, sellers,
                 sellers[0] if case.faults else None, case.seller_options)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def damage_copy(host: Host, source: Path) -> None:
    """Overwrites the copy that the host has already checked, so that all it serves is wrong."""
    # libtorrent's is in the folder itself, and souk's in the cache of its store.
    paths = [*host.folder.glob(source.name), *host.folder.glob("files/cache/**/*")]
    copies = [path for path in paths if path.is_file() and first_bytes(path) == first_bytes(source)]
    if not copies:
        raise RuntimeError("the liar has no copy of the input")
    for copy in copies:
        before = copy.stat()
        with copy.open("r+b") as file:
            file.write(os.urandom(source.stat().st_size))
            os.fsync(file.fileno())
        os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))


class Trial:
    """One input on its way to every seller."""

    def __init__(self, case: Case, system: System) -> None:
        self.case, self.system, self.setup = case, system, system.setup
        self.size = case.mib * MIB
        self.victims = self.setup.sellers[1::3][:case.sellers // 3] if case.faults else []
        self.honest = [host for host in self.setup.sellers
                       if host not in self.victims and host is not self.setup.liar]
        self.timed = self.honest[1:] if case.slow else self.honest
        self.tasks: dict[Host, Task] = {}

    def kill(self, host: Host) -> None:
        os.kill(self.system.pids.pop(host), signal.SIGKILL)

    def kill_victims_in_mid_transfer(self) -> None:
        for host in self.victims:
            if host in self.system.pids and host.received_bytes() > self.size // 3:
                if task_under(self.system.pids[host]):
                    raise RuntimeError("a seller had the whole input before it could be killed")
                self.kill(host)

    def has_started(self, host: Host) -> bool:
        if host not in self.tasks and (task := task_under(self.system.pids[host])):
            self.tasks[host] = task
        return host in self.tasks

    def measure(self) -> Outcome:
        hosts = list(self.system.pids)
        sent_before, before = {host: host.sent_bytes() for host in hosts}, usage()
        start_s = now_s()
        self.system.submit()
        # `all` stops at the first seller that waits, which keeps the polling cheap.
        while not all(map(self.has_started, self.timed)) and now_s() < start_s + self.case.limit_s:
            self.system.check()
            self.kill_victims_in_mid_transfer()
            time.sleep(POLL_S)
        after = usage()
        copies = {host: (host.sent_bytes() - sent_before[host]) / self.size for host in hosts}

        notes = []
        if waiting := [host for host in self.timed if not self.has_started(host)]:
            seconds = float("inf")
            notes.append(f"{len(self.timed) - len(waiting)} of {len(self.timed)} had started")
        else:
            seconds = max(self.tasks[host].started_s for host in self.timed) - start_s
        if self.setup.keeper:
            notes.append(f"the keeper sent {copies[self.setup.keeper]:.2f} copies")
        if self.setup.liar:
            killed = sum(host not in self.system.pids for host in self.victims)
            notes.append(f"{killed} killed, and the liar sent {copies[self.setup.liar]:.2f} copies")
        busy = 1 - (after.idle_ticks - before.idle_ticks) / (after.all_ticks - before.all_ticks)
        peak_mib = max(proc_mib(pid, "status", "VmHWM") for pid in self.system.pids.values())
        return Outcome(seconds, copies[self.setup.buyer], busy,
                       (after.own_ticks - before.own_ticks) / TICKS_PER_S, peak_mib,
                       "; ".join(notes))

    def await_slow_seller(self) -> None:
        slow = self.setup.sellers[0]
        slow.shape(LINK_MBIT)  # Its time does not count, so there is no need to wait that long.
        wait_until(lambda: self.has_started(slow), "the slow seller's task starts")

    def check_inputs(self, expected: str) -> None:
        for host, task in self.tasks.items():
            if digest(Path(f"/proc/{task.sleep_pid}/cwd/input")) != expected:
                raise RuntimeError(f"seller {host.number} has wrong bytes")

    def check_results(self, expected: str) -> None:
        """Lets the tasks end, including those that the killed sellers left undone."""
        def release_tasks() -> bool:
            for host in self.honest:
                if task := task_under(self.system.pids[host]):
                    with suppress(ProcessLookupError):
                        os.kill(task.sleep_pid, signal.SIGPIPE)  # The shell prints nothing for it.
            return self.system.results() is not None

        wait_until(release_tasks, "the job ends")
        for result in self.system.results() or []:
            if result.split()[:1] != [expected]:
                raise RuntimeError(f"a task printed {result!r}, not {expected}")


def main() -> None:
    name, source, case = sys.argv[1], Path(sys.argv[2]), Case(**json.loads(sys.argv[3]))
    setup = make_setup(case, source)
    trial = Trial(case, SYSTEMS[name](setup))
    if setup.liar:
        damage_copy(setup.liar, source)
    outcome = trial.measure()
    in_time = outcome.seconds < float("inf")
    if in_time and case.slow:
        trial.await_slow_seller()
    expected = digest(source)
    trial.check_inputs(expected)
    if in_time and setup.liar:
        trial.kill(setup.liar)  # Its own task would read the damaged copy.
        trial.check_results(expected)
    print(json.dumps(outcome._asdict()))


if __name__ == "__main__":
    main()
