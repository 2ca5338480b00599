"""workflow_trial.py SYSTEM FILE SELLERS SLOTS lan|loopback: times one system on one workflow.

SYSTEM is souk, or taskvine:N to let each core of a worker have N tasks queued.
Prints the seconds, the bytes that the buyer received and what the tasks printed, as JSON.
workflows.py runs this in an empty folder and in namespaces of its own.
"""

import json
import sys
import time
from pathlib import Path
from typing import Callable

from lan import Host, make_bridge
from systems import Setup, Souk, TaskVine


def start_souk(setup: Setup) -> Callable[[], str]:
    buyer = Souk(setup).buyer
    return lambda: buyer.souk("run", str(setup.source))


def start_taskvine(setup: Setup, queued: str) -> Callable[[], str]:
    manager = TaskVine(setup, "taskvine_workflow.py", [queued]).children[0]

    def run() -> str:
        assert manager.stdout
        print("go", file=manager.stdin, flush=True)
        return str(json.loads(next(line for line in manager.stdout if line.startswith('"'))))

    return run


def main() -> None:
    system, file, sellers, slots, network = sys.argv[1:]
    make_bridge()
    buyer, *others = hosts = [Host(number) for number in range(1 + int(sellers))]
    for host in hosts if network == "lan" else []:
        host.connect()
    setup = Setup(Path(file), buyer, None, others, None, [], int(slots))
    run = start_souk(setup) if system == "souk" else start_taskvine(setup, system.split(":")[1])
    before, start = buyer.received_bytes(), time.perf_counter()
    printed = run()
    print(json.dumps({"seconds": time.perf_counter() - start, "printed": printed.split(),
                      "received_bytes": buyer.received_bytes() - before}))


if __name__ == "__main__":
    main()
