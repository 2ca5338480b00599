"""Times each everyday command, route of the local API and view of the page, on a small market."""

import shutil
import statistics
from functools import partial
from pathlib import Path
from typing import Callable

from market import Peer, call, market
from measuring import json_of, seconds

SAMPLES = 9
PAGE_LOAD = Path(__file__).resolve().with_name("page_load.mjs")

# JOB stands for a finished array of 20 tasks, each of which wrote a line and a file.
COMMANDS = ["status", "status JOB", "status JOB 1", "wait JOB", "logs JOB", "fetch JOB results",
            "show JOB", "stats JOB", "stats", "jobs --limit 20", "ledger", "peers", "calls",
            "config get", "config set min-reward 0", "doctor", "metrics", "schema", "invite",
            "submit --dry-run -- true", "run -- true"]
ROUTES = ["/api/self", "/api/jobs?limit=50", "/api/jobs/JOB", "/api/jobs/JOB/description",
          "/api/jobs/JOB/stats", "/api/jobs/JOB/tasks", "/api/jobs/JOB/tasks/1",
          "/api/jobs/JOB/tasks/1/stdout", "/api/jobs/JOB/tasks/1/files/out", "/api/stats",
          "/api/ledger", "/api/receipts?limit=50", "/api/peers", "/api/calls", "/api/config",
          "/api/schema", "/api/form", "/api/doctor", "/metrics"]
VIEWS = ["jobs", "jobs/JOB", "jobs/JOB/1", "publish", "market", "selling", "emulate"]


def show(work: str, samples_s: list[float]) -> None:
    print(f"| {work} | {statistics.median(samples_s):.3g} | |", flush=True)


def sample(action: Callable[[], object]) -> list[float]:
    return [seconds(action) for _ in range(SAMPLES)]


def time_reports(buyer: Peer, job: str) -> None:
    for line in COMMANDS:
        show(f"`souk {line}`", sample(partial(buyer.souk, *line.replace("JOB", job).split())))


def time_changes(buyer: Peer) -> None:
    """The life of a job that no seller can take, and a restart."""
    lines = ["submit --ram 900T -- true", "cancel last", "retry last", "cancel last", "forget last",
             "down", "up"]
    samples: dict[str, list[float]] = {line: [] for line in lines}
    for line in lines * SAMPLES:
        samples[line].append(seconds(partial(buyer.souk, *line.split())))
    for line, samples_s in samples.items():
        show(f"`souk {line}`", samples_s)


def time_routes(buyer: Peer, job: str) -> None:
    connection = buyer.connect()

    def get(path: str) -> None:
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"GET {path}: {body!r}")

    for route in ROUTES:
        show(f"`GET {route}`", sample(partial(get, route.replace("JOB", job))))


def time_page(buyer: Peer, job: str) -> None:
    if not shutil.which("chromium") or not shutil.which("node"):
        print("| The page needs chromium and node | | |")
        return
    url = call(buyer.connect(), "POST", "/api/ui")["url"]
    addresses = [f"{url}#{view.replace('JOB', job)}" for view in VIEWS]
    for view, samples_s in zip(VIEWS, json_of("node", str(PAGE_LOAD), *addresses)):
        show(f"The page at `#{view}`", samples_s)


def everyday_commands() -> None:
    with market() as (buyer, _):
        job = buyer.souk("submit", "--array=1-20", "--output=out", "--", "sh", "-c", "date | tee out")
        buyer.souk("wait", job)
        time_reports(buyer, job)
        time_routes(buyer, job)
        time_page(buyer, job)
        time_changes(buyer)
