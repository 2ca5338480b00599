"""A throw-away LAN: each host is a network namespace, joined to one bridge by a shaped link.

Use it only inside `in_namespaces`, so that no packet leaves and nothing outlives the program.
"""

import subprocess
from pathlib import Path

LINK_MBIT = 100
NAT_RULES = """
table ip router {
    chain out { type nat hook postrouting priority 100; oifname "wan" masquerade; }
    chain in { type filter hook prerouting priority -150; iifname "wan" ct state new drop; }
}
"""


def in_namespaces(*command: str) -> list[str]:
    """The command with its own network, mounts and process ids. Its end kills all it started."""
    return ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child",
            *command]


def feed(command: list[str], *lines: str) -> None:
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)


def ip(prefix: list[str], *lines: str) -> None:
    feed([*prefix, "ip", "-batch", "-"], *lines)


def entering(namespace: str) -> list[str]:
    return ["nsenter", f"--net=/run/netns/{namespace}"]


def make_bridge() -> None:
    Path("/run/netns").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run/netns"], check=True)
    ip([], "link set lo up", "link add name switch up type bridge")


class Host:
    """A machine with a folder of its own. It is on loopback until `connect` is called."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.folder = Path(f"host{number}").resolve()
        self.folder.mkdir()
        self.port, self.address, self.reachable = "lo", f"127.0.0.{number + 1}", True
        self.prefix: list[str] = []  # Runs a command on this host.

    def connect(self) -> None:
        self.port, self.address = f"host{self.number}", f"10.77.0.{self.number + 1}"
        self.prefix = entering(self.port)
        ip([], f"netns add {self.port}",
           f"link add name {self.port} up master switch type veth peer name wan netns {self.port}")
        ip(self.prefix, "link set lo up", f"address add {self.address}/24 dev wan",
           "link set wan up")
        self.shape(LINK_MBIT)

    def shape(self, mbit: int) -> None:
        """A queue limits only what leaves by it, so each end of the link gets one."""
        bucket = f"root tbf rate {mbit}mbit burst 256k latency 20ms"
        feed(["tc", "-batch", "-"], f"qdisc replace dev {self.port} {bucket}")
        feed([*entering(self.port), "tc", "-batch", "-"], f"qdisc replace dev wan {bucket}")

    def move_behind_nat(self) -> None:
        """The connected namespace becomes a router, which lets only answers in."""
        router, inside = self.prefix, f"inside{self.number}"
        self.prefix, self.address, self.reachable = entering(inside), "192.168.0.2", False
        ip([], f"netns add {inside}")
        ip(router, f"link add name lan up type veth peer name wan netns {inside}",
           "address add 192.168.0.1/24 dev lan")
        ip(self.prefix, "link set lo up", f"address add {self.address}/24 dev wan",
           "link set wan up", "route add default via 192.168.0.1")
        feed([*router, "sysctl", "-qp", "-"], "net.ipv4.ip_forward=1")
        feed([*router, "nft", "-f", "-"], NAT_RULES)

    def sent_bytes(self) -> int:
        return self.counters()[0]

    def received_bytes(self) -> int:
        return self.counters()[8]

    def counters(self) -> list[int]:
        """Those of the bridge's end of the link, which receives what the host sends."""
        rows = (line.split(":") for line in Path("/proc/net/dev").read_text().splitlines())
        return next([int(cell) for cell in row[1].split()] for row in rows
                    if row[0].strip() == self.port)
