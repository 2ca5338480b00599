"""Times a new input's way to every seller, with souk and its rivals, on a LAN of 100 Mbit/s."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from fan_out import Case, Outcome
from lan import in_namespaces
from measuring import MIB, json_of, write_random
from systems import SYSTEMS

FAN_OUT = Path(__file__).resolve().with_name("fan_out.py")
ALL = tuple(SYSTEMS)

# docs/performance.md says why a rival is left out of a row.
ROWS: dict[str, tuple[Case, tuple[str, ...]]] = {
    "fan-out": (Case(), ALL),
    "4-sellers": (Case(sellers=4), ALL),
    "32-sellers": (Case(sellers=32), ALL),
    "8-mib": (Case(mib=8), ALL),
    "256-mib": (Case(mib=256), ALL),
    "small-files": (Case(mib=40, files=10_000), ALL),
    "keeper": (Case(keeper=True), ("copy", "souk")),
    "nat": (Case(nat=True), ALL),
    "slow-seller": (Case(slow=True), ALL),
    "faults": (Case(faults=True), ("copy", "souk", "libtorrent")),
    "memory": (Case(sellers=1, mib=4096, loopback=True, limit_s=300), ("souk", "taskvine")),
}


def input_for(case: Case, scratch: Path) -> Path:
    path = scratch / f"{case.mib}-mib-in-{case.files}" / "input"
    if not path.exists():
        path.parent.mkdir()
        if case.files == 1:
            write_random(path, case.mib)
        else:
            path.mkdir()
            for number in range(case.files):
                (path / str(number)).write_bytes(os.urandom(case.mib * MIB // case.files))
    return path


def run_once(system: str, case: Case, scratch: Path) -> Outcome:
    source = input_for(case, scratch)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        os.chmod(folder, 0o755)  # Started by root, the sandbox runs as another user.
        return Outcome(**json_of("env", "--chdir", folder, *in_namespaces(
            sys.executable, str(FAN_OUT), system, str(source), json.dumps(case._asdict()))))


def print_row(name: str, system: str, case: Case, rounds: list[Outcome],
              copy_s: float | None) -> None:
    """Every figure is from the round with the median time."""
    def show(seconds: float) -> str:
        return f"{seconds:.2f}" if math.isfinite(seconds) else f"over {case.limit_s:g}"

    times = [outcome.seconds for outcome in rounds]
    middle = rounds[times.index(statistics.median_high(times))]
    spread = f" ({show(min(times))} to {show(max(times))})" if len(rounds) > 1 else ""
    ratio = f"{middle.seconds / copy_s:.2f}" if copy_s and math.isfinite(middle.seconds) else ""
    cells = [f"{name}: {case.mib:,} MiB to {case.sellers}", system, show(middle.seconds) + spread,
             ratio, f"{middle.buyer_copies:.2f}", f"{middle.busy_share:.0%}",
             f"{middle.cpu_s:.1f}", f"{middle.peak_mib:.0f}", middle.note]
    print("|", " | ".join(cells), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run swarm", description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","), default=ALL,
                        metavar="SYSTEM,...", help=f"of {', '.join(ALL)}")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--limit", type=float, dest="limit_s", help="seconds until a cut-off")
    parser.add_argument("--sellers", type=int, help="in place of each row's own number")
    parser.add_argument("--mib", type=int, help="in place of each row's own size")
    parser.add_argument("--seller", action="append", dest="seller_options", metavar="SETTING=VALUE",
                        type="--{}".format, help="a setting for souk's sellers")
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    arguments = parser.parse_args()
    if not set(arguments.rows) <= set(ROWS):
        parser.error(f"the rows are {', '.join(ROWS)}")
    if not set(arguments.only) <= set(ALL):
        parser.error(f"the systems are {', '.join(ALL)}")
    if arguments.sellers is not None and not 1 <= arguments.sellers <= 250:
        parser.error("the LAN holds 1 to 250 sellers")
    if os.geteuid() != 0:
        parser.error("it needs root, to make the network and run the sandbox inside it")
    return arguments


def compare(name: str, arguments: argparse.Namespace, scratch: Path,
            copies: dict[int, Outcome]) -> bool:
    """False if a system failed. `copies` has the single copy of each size measured so far."""
    case, able = ROWS[name]
    case = case._replace(**{key: value for key, value in vars(arguments).items()
                            if key in Case._fields and value is not None})
    systems = [system for system in able if system in arguments.only]
    copy_s = None
    if "copy" in systems:
        systems.remove("copy")
        if case.mib not in copies:
            single = Case(sellers=1, mib=case.mib, limit_s=math.inf)
            copies[case.mib] = run_once("copy", single, scratch)
            print_row("one copy", "TCP", single, [copies[case.mib]], None)
        copy_s = copies[case.mib].seconds
    rounds: dict[str, list[Outcome]] = {system: [] for system in systems}
    for system in systems * arguments.rounds:
        try:
            if system in rounds:
                rounds[system].append(run_once(system, case, scratch))
        except subprocess.CalledProcessError:
            print(f"| {name} | {system} | failed | | | | | | |", flush=True)
            del rounds[system]
    for system, outcomes in rounds.items():
        print_row(name, system, case, outcomes, copy_s)
    return len(rounds) == len(systems)


def main() -> None:
    arguments = parse_arguments()
    print("| Work | System | Seconds | Times one copy | Copies from the buyer | Cores busy | CPU s"
          " | Peak MiB | Note |\n|---|---|--:|--:|--:|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="souk-bench-") as scratch:
        os.chmod(scratch, 0o755)
        copies: dict[int, Outcome] = {}
        passed = [compare(name, arguments, Path(scratch), copies) for name in arguments.rows]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
