"""The rows for workflows. souk and TaskVine get the same file, and what they print is checked."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from lan import in_namespaces
from market import market, run_array
from measuring import MIB, Row, json_and_peak_mib, json_of, proc_mib

TRIAL = Path(__file__).resolve().with_name("workflow_trial.py")
MODULUS = 1_000_000_007


class Workflow(NamedTuple):
    description: dict[str, Any]
    expected: list[int]  # What its tasks print, in order.


class Timing(NamedTuple):
    seconds: float
    received_mib: float


def time_both(workflow: Workflow, sellers: int, slots: int, network: str) -> list[Timing]:
    """souk's timing, and TaskVine's with whichever length of queue suits this workflow."""
    if os.geteuid() != 0:
        sys.exit("the rows for workflows need root, to make a network and run the sandbox in it")
    timings = []
    for system in ("souk", "taskvine:1", "taskvine:4"):
        with tempfile.TemporaryDirectory(prefix="souk-bench-") as folder:
            os.chmod(folder, 0o755)  # Started by root, the sandbox runs as another user.
            file = Path(folder, "flow.json")
            file.write_text(json.dumps(workflow.description))
            trial = json_of("env", "--chdir", folder, *in_namespaces(
                sys.executable, str(TRIAL), system, str(file), str(sellers), str(slots), network))
        if trial["printed"] != list(map(str, workflow.expected)):
            raise RuntimeError(f"{system} printed {trial['printed'][:5]}, which is wrong")
        timings.append(Timing(trial["seconds"], trial["received_bytes"] / MIB))
    return [timings[0], min(timings[1:])]


def step(script: str, inputs: list[str], temporaries: list[str]) -> dict[str, Any]:
    """The script's arguments are the row's number, the temporaries and the inputs."""
    return {"command": ["sh", "-c", script, "sh", "{row}", *temporaries, *inputs],
            "input": inputs, "temporary": temporaries}


def layers(depth: int, width: int, kib: int) -> Workflow:
    """Each task adds its row's number to those in two files of the layer before: its own row's,
    and the next row's. So files differ, and a wrong one changes what the last layer prints."""
    values = [{"row": row, "next": (row + 1) % width} for row in range(width)]
    columns = ["row", "next"][:width]
    steps, sums = {}, [0] * width
    for layer in range(depth):
        inputs = [f"{layer - 1}.{{{column}}}" for column in columns] if layer > 0 else []
        made = [f"{layer}.{{row}}"] if layer < depth - 1 else []
        script = "sum=$(($1 + 1)); "
        for place in range(2 + len(made), 2 + len(made) + len(inputs)):
            script += f"read -r n <${place}; sum=$(((sum + n) % {MODULUS})); "
        script += f"printf '%10d\\n%{kib * 1024 - 11}s' $sum '' >$2" if made else "echo $sum"
        steps[f"layer{layer}"] = step(script, inputs, made)
        sums = [(row["row"] + 1 + sum(sums[row[column]] for column in columns)) % MODULUS
                for row in values]
    return Workflow({"values": values, "steps": steps}, sums)


def chains(sellers: int = 16, mib: int = 32) -> list[Row]:
    steps = {"make": step(f"head -c {mib}M /dev/urandom >$2; sleep 1", [], ["a{row}"]),
             "copy": step("cp $3 $2; echo >>$2; sleep 1", ["a{row}"], ["b{row}"]),
             "count": step("wc -c <$2; sleep 1", ["b{row}"], [])}
    workflow = Workflow({"values": [{"row": row} for row in range(sellers)], "steps": steps},
                        [mib * MIB + 1] * sellers)
    ours, theirs = time_both(workflow, sellers, 1, "lan")
    return [Row(f"{sellers} chains that pass {mib} MiB, s", "at most 1x", ours.seconds, "TaskVine",
                theirs.seconds),
            Row("The same, MiB that the buyer received", "no temporary", ours.received_mib,
                "TaskVine", theirs.received_mib)]


def graph(depth: int = 10, width: int = 1000) -> list[Row]:
    rows, tasks = [], depth * width
    for where, sellers, slots in (("one seller", 1, 2), ("two sellers", 2, 1)):
        for kib in (1, 20):
            ours, theirs = time_both(layers(depth, width, kib), sellers, slots, "loopback")
            rows.append(Row(f"{tasks:,} tasks that pass {kib} KiB, {where}, tasks/s", "2x",
                            tasks / ours.seconds, "TaskVine", tasks / theirs.seconds))
    return rows


def links(count: int = 1000) -> list[Row]:
    workflow = layers(count, 1, 1)
    ours, theirs = (1000 * timing.seconds / count
                    for timing in time_both(workflow, 1, 1, "loopback"))
    script = workflow.description["steps"]["layer0"]["command"][:4]
    with market(slots=1) as (buyer, _):
        task_ms = 1000 * run_array(buyer, count, "--", *script, "{}", "file") / count
    return [Row(f"A chain of {count:,} steps, ms a link", "", ours, "TaskVine", theirs),
            Row("The same, less a task of an array", "at most 5", ours - task_ms)]


def submit_with_gather(tasks: int) -> tuple[float, float]:
    """Seconds, and the peak MiB of the client and the peer together."""
    with market() as (buyer, seller):
        seller.souk("pause")
        Path("samples").write_text("".join(f"sample{n}\n" for n in range((tasks - 1) // 2)))
        Path("flow.json").write_text(json.dumps({"steps": {
            "make": {"each": "samples", "command": "touch {}.raw", "temporary": "{}.raw"},
            "copy": {"each": "samples", "command": "cp {}.raw {}.part", "input": "{}.raw",
                     "temporary": "{}.part"},
            "gather": {"command": "ls", "input": "*.part"}}}))
        start = time.perf_counter()
        _, client_mib = json_and_peak_mib(*buyer.command("submit", "--json", "flow.json"))
        return time.perf_counter() - start, client_mib + proc_mib(buyer.pid(), "status", "VmHWM")


def gather(tasks: int = 100_000) -> list[Row]:
    (small_s, small_mib), (large_s, large_mib) = map(submit_with_gather, (tasks, 10 * tasks))
    return [Row(f"Submitting {tasks:,} tasks with a gather, s", "at most 2", small_s),
            Row("The same, peak MiB", "at most 200", small_mib),
            Row("Ten times as many, s", "at most 12x", large_s, "a tenth", small_s),
            Row("Ten times as many, peak MiB", "at most 12x", large_mib, "a tenth", small_mib)]


GROUPS: dict[str, Callable[[], list[Row]]] = {
    "chains": chains, "graph": graph, "links": links, "gather": gather}
