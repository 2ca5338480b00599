"""Timing whole processes, and reading what they cost."""

import json
import os
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable, NamedTuple

MIB = 1 << 20


class Row(NamedTuple):
    work: str
    goal: str
    ours: float
    rival: str = ""
    theirs: float = 0


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def wait_until(condition: Callable[[], bool], what: str, limit_s: float = 120) -> None:
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit_s:g} s until {what}")
        time.sleep(0.05)


def median_latencies_ms(*commands: list[str], turns: int = 10) -> list[float]:
    """The commands take turns of 20 runs, so that a slow spell of the machine falls on all."""
    samples: list[list[float]] = [[] for _ in commands]
    for _ in range(turns):
        for command, taken in zip(commands, samples):
            once = partial(subprocess.run, command, check=True, stdin=subprocess.DEVNULL)
            taken += [seconds(once) for _ in range(20)]
    return [1000 * statistics.median(taken) for taken in samples]


def json_and_peak_mib(*command: str) -> tuple[Any, float]:
    """What a command prints, and the most memory that it, or any child that it waited for, held."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return json.loads(output), usage.ru_maxrss / 1024


def json_of(*command: str) -> Any:
    return json_and_peak_mib(*command)[0]


def isolated(*command: str) -> list[str]:
    """The command in a network namespace that has only loopback."""
    return ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [pid, *(descendant for child in children for descendant in family(child))]


def proc_mib(pid: int, file: str, field: str) -> float:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def write_random(path: Path, mib: int) -> None:
    """Flushed, so that writing it back is not charged to whatever is timed next."""
    with path.open("wb") as file:
        for _ in range(mib):
            file.write(os.urandom(MIB))
        file.flush()
        os.fsync(file.fileno())
