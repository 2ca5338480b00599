"""taskvine_workflow.py PORT WORKERS FILE QUEUED: runs one of workflows.py's files with TaskVine.

A worker is sent up to QUEUED tasks for each of its cores.

Prints "ready" when it listens, and again when all workers are there. Starts once it reads a line,
and ends with a line of JSON: what each task printed, in order.
"""

import json
import shlex
import sys
from collections import defaultdict
from pathlib import Path

import ndcctools.taskvine as vine  # type: ignore[import]

port, workers, path, queued = sys.argv[1:]
manager = vine.Manager(port=int(port))
manager.enable_peer_transfers()
manager.tune("transient-error-interval", 1)
manager.tune("resource-submit-multiplier", int(queued))
print("ready", flush=True)
while manager.stats.workers_connected < int(workers) or manager.stats.total_cores < int(workers):
    manager.wait(1)
input("ready\n")

workflow = json.loads(Path(path).read_text())
files: dict[str, vine.File] = defaultdict(manager.declare_temp)
readers: dict[str, list[vine.Task]] = defaultdict(list)
makes: dict[vine.Task, list[str]] = {}
unmade: dict[vine.Task, int] = {}
for step in workflow["steps"].values():
    for row in workflow["values"]:
        command, inputs, temporaries = ([word.format(**row) for word in step.get(key, [])]
                                        for key in ("command", "input", "temporary"))
        # TaskVine starts a shell itself, so a second one would be wasted.
        task = vine.Task(f"set -- {shlex.join(command[4:])}; {command[2]}")
        task.set_cores(1)
        for name in inputs:
            task.add_input(files[name], name)
            readers[name].append(task)
        for name in temporaries:
            task.add_output(files[name], name)
        makes[task], unmade[task] = temporaries, len(inputs)
        if not inputs:
            manager.submit(task)

# A task is submitted only when it can run, so that the scheduler need not look past any that wait.
while not manager.empty():
    if not (ended := manager.wait(5)):
        continue
    if not ended.successful():
        sys.exit(f"a task failed: {ended.result}")
    for reader in (reader for name in makes[ended] for reader in readers[name]):
        unmade[reader] -= 1
        if unmade[reader] == 0:
            manager.submit(reader)
print(json.dumps("".join(task.output for task in makes)), flush=True)
