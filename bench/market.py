"""A throw-away market of real peers on loopback."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from measuring import seconds

RELAY = Path(__file__).resolve().with_name("relay.py")


class Peer:
    def __init__(self, home: Path, prefix: Sequence[str] = ()) -> None:
        """`prefix` comes before each of its commands."""
        self.home, self.prefix = home, prefix

    def command(self, verb: str, *arguments: str) -> list[str]:
        return [*self.prefix, "souk", verb, "--home", str(self.home), *arguments]

    def souk(self, verb: str, *arguments: str) -> str:
        done = subprocess.run(self.command(verb, *arguments), capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"souk {verb} exited with {done.returncode}: {done.stderr}")
        return done.stdout.strip()

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("souk")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(self.home / "api.sock"))
        return connection

    def pid(self) -> int:
        return int(json.loads(self.souk("status", "--json"))["pid"])

    def metric(self, name: str) -> float:
        lines = self.souk("metrics").splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name + " "))


def call(connection: http.client.HTTPConnection, method: str, path: str, body: Any = None) -> Any:
    connection.request(method, path, None if body is None else json.dumps(body).encode())
    response = connection.getresponse()
    answer = json.loads(response.read())
    if response.status >= 300:
        raise RuntimeError(f"{method} {path}: {answer}")
    return answer


def run_array(buyer: Peer, tasks: int, *job: str) -> float:
    """Seconds from submission to the last result. The job is /bin/true unless given."""
    submit = ("--array", f"1-{tasks}", *(job or ("--", "/bin/true")))
    return seconds(lambda: buyer.souk("wait", buyer.souk("submit", *submit)))


def submit_separate_jobs(buyer: Peer, count: int, clients: int = 16) -> None:
    """Submits one-task jobs through the local API, several at a time."""
    body = json.dumps({"command": ["/bin/true"]}).encode()
    connections = [buyer.connect() for _ in range(clients)]
    for first in range(0, count, clients):
        batch = connections[: count - first]
        for connection in batch:
            connection.request("POST", "/api/jobs", body)
        for connection in batch:
            if "id" not in (answer := json.loads(connection.getresponse().read())):
                raise RuntimeError(f"POST /api/jobs: {answer}")


def await_all_jobs(buyer: Peer) -> None:
    buyer.souk("wait", "last")
    connection = buyer.connect()
    while call(connection, "GET", "/api/self")["open_jobs"] > 0:
        time.sleep(0.001)


def address_behind_relay(stack: ExitStack, delay_ms: int) -> list[str]:
    """Options for `up` that make others reach the peer through a relay that delays them."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        near, far = (str(probe.getsockname()[1]) for probe in (one, two))
    relay = stack.enter_context(subprocess.Popen(
        [sys.executable, RELAY, near, far, str(delay_ms)], stdout=subprocess.PIPE))
    stack.callback(relay.kill)
    assert relay.stdout and relay.stdout.readline()
    return [f"--listen=127.0.0.1:{far}", f"--advertise=127.0.0.1:{near}"]


@contextmanager
def market(*seller_options: str, sellers: int = 1, slots: int = 2,
           delay_ms: int = 0, standby: bool = False) -> Iterator[list[Peer]]:
    """Yields the buyer, the sellers and any standby, in an empty working folder."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="souk-bench-")))
        stack.callback(os.chdir, os.getcwd())
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        peers = [Peer(folder / f"peer{number}") for number in range(sellers + 1)]
        buyer = peers[0]
        buyer.souk("init")
        buyer.souk("up", *(address_behind_relay(stack, delay_ms) if delay_ms
                           else ["--listen=127.0.0.1:0"]))
        stack.callback(buyer.souk, "down")
        invitation = buyer.souk("invite")
        for seller in peers[1:]:
            seller.souk("join", invitation)
            seller.souk("up", "--listen", "127.0.0.1:0", "--sell", f"--slots={slots}",
                        *seller_options)
            stack.callback(seller.souk, "down")
        if standby:
            peers.append(Peer(folder / "standby"))
            peers[-1].souk("join", invitation)
            peers[-1].souk("up", "--listen", "127.0.0.1:0", "--keep", "--name", "standby")
            stack.callback(peers[-1].souk, "down")
            buyer.souk("peers")
            buyer.souk("config", "set", "standby", "standby")
        run_array(buyer, 20)
        yield peers
