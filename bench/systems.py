"""Sets up souk and each rival to send one input, named `input`, from a buyer to sellers.

Each system runs TASK on a seller, in the folder that holds the input, once that is whole.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Sequence

from lan import Host
from market import Peer, call
from measuring import wait_until

# The sleep keeps a seller from taking a second task, and its start is what is timed.
TASK = ["sh", "-c", "sleep 86400; sha256sum input"]
RIVALS = Path(__file__).resolve().with_name("rivals")
PORT = 4690


class Setup(NamedTuple):
    source: Path
    buyer: Host
    keeper: Host | None
    sellers: list[Host]
    liar: Host | None  # A seller that holds the input beforehand.
    seller_options: list[str]
    slots: int = 1


class System:
    """Each subclass's constructor returns once its processes are ready for `submit`."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.pids: dict[Host, int] = {}
        self.children: list[subprocess.Popen[str]] = []

    def spawn(self, host: Host, command: Sequence[str | Path]) -> None:
        child = subprocess.Popen([*host.prefix, *command], cwd=host.folder, text=True,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.children.append(child)
        self.pids[host] = child.pid

    def submit(self) -> None:
        """Starts the transfer, and does not wait for it."""
        for child in self.children:
            print("go", file=child.stdin, flush=True)

    def check(self) -> None:
        """Raises if the buyer has failed."""
        if self.children and (status := self.children[0].poll()):
            raise RuntimeError(f"the buyer exited with {status}")

    def results(self) -> list[str] | None:
        """What each task printed, or None until all have ended. Empty if there is no job."""
        return []


def await_ready(*children: "subprocess.Popen[str]") -> None:
    for child in children:
        assert child.stdout
        if "ready\n" not in child.stdout:
            raise RuntimeError(f"{child.args!r} ended before it was ready")


class Souk(System):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.buyer = Peer(setup.buyer.folder, setup.buyer.prefix)
        self.buyer.souk("init")
        self.up(setup.buyer, self.buyer)
        self.invitation = self.buyer.souk("invite")
        self.job_options = [f"--input={setup.source}"]
        if setup.keeper:
            self.job_options.append(f"--keeper={self.join(setup.keeper, '--keep')}")
        with ThreadPoolExecutor(4) as pool:
            ids = dict(zip(setup.sellers, pool.map(
                lambda host: self.join(host, "--sell", f"--slots={setup.slots}",
                                       *setup.seller_options),
                setup.sellers)))
        wait_until(lambda: self.buyer_knows(*ids.values()), "the buyer knows every seller")
        if setup.liar:
            self.buyer.souk("run", *self.job_options, f"--allow-seller={ids[setup.liar]}",
                            "--", "true")

    def buyer_knows(self, *ids: str) -> bool:
        known = self.buyer.souk("peers", "--json")
        return all(peer in known for peer in ids)

    def up(self, host: Host, peer: Peer, *options: str) -> str:
        """Returns the peer's id."""
        peer.souk("up", f"--listen={host.address}:{PORT}", *options)
        status = call(peer.connect(), "GET", "/api/self")
        self.pids[host] = status["pid"]
        return str(status["id"])

    def join(self, host: Host, *options: str) -> str:
        peer = Peer(host.folder, host.prefix)
        peer.souk("join", self.invitation)
        peer_id = self.up(host, peer, *options)
        wait_until(lambda: peer.metric("souk_reachable") == 1 if host.reachable
                   else "behind NAT" in str(call(peer.connect(), "GET", "/api/doctor")),
                   "a peer knows whether it can be reached")
        return peer_id

    def submit(self) -> None:
        command = self.buyer.command("submit", "--quiet", f"--array=1-{len(self.setup.sellers)}",
                                     *self.job_options, "--", *TASK)
        self.children.append(subprocess.Popen(command, text=True, stdout=subprocess.DEVNULL))

    def results(self) -> list[str] | None:
        if call(self.buyer.connect(), "GET", "/api/self")["open_jobs"] > 0:
            return None
        self.buyer.souk("wait", "last")
        tasks = json.loads(self.buyer.souk("logs", "--json", "last"))
        if len(tasks) != len(self.setup.sellers):
            raise RuntimeError(f"only {len(tasks)} tasks have a result")
        return [task["stdout"] for task in tasks]


class Libtorrent(System):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        # Debian's module is built for Debian's own interpreter.
        program = ["/usr/bin/python3", str(RIVALS / "libtorrent_peer.py")]
        torrent = str(Path("input.torrent").resolve())
        subprocess.run([*program, "create", torrent, setup.source], check=True)
        if setup.liar:
            subprocess.run(["cp", setup.source, setup.liar.folder], check=True)
        hosts = [setup.buyer, *setup.sellers]
        for host in hosts:
            # Each pair is connected once, by a side that can reach the other.
            others = [other.address for other in hosts if other.reachable
                      and (other.number < host.number or not host.reachable)]
            folder = setup.source.parent if host is setup.buyer else host.folder
            self.spawn(host, [*program, "serve", torrent, folder, host.address, str(PORT),
                              json.dumps(others), *TASK])
        await_ready(*self.children)


class TaskVine(System):
    def __init__(self, setup: Setup, manager: str = "taskvine_manager.py",
                 arguments: Sequence[str] = TASK) -> None:
        super().__init__(setup)
        programs = Path(os.environ["TASKVINE"], "bin")
        os.environ["CATALOG_HOST"] = "127.0.0.1"  # the default is a public server
        self.spawn(setup.buyer, [programs / "python", RIVALS / manager, str(PORT),
                                 str(len(setup.sellers)), setup.source, *arguments])
        await_ready(self.children[0])
        for host in setup.sellers:
            self.spawn(host, [programs / "vine_worker", f"--cores={setup.slots}",
                              f"--workspace={host.folder}", setup.buyer.address, str(PORT)])
        await_ready(self.children[0])


class OneCopy(System):
    """One file to one seller over plain TCP."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        [seller] = setup.sellers
        program = [sys.executable, str(RIVALS / "tcp_copy.py"), seller.address, str(PORT)]
        self.spawn(setup.buyer, [*program, "send", setup.source])
        self.spawn(seller, [*program, "receive", setup.source.name, *TASK])
        await_ready(*self.children)


SYSTEMS: dict[str, type[System]] = {
    "copy": OneCopy, "souk": Souk, "libtorrent": Libtorrent, "taskvine": TaskVine}
