"""taskvine_manager.py PORT WORKERS INPUT COMMAND...: gives each worker one task on INPUT.

Prints "ready" when it listens, and again when all workers are there. Submits once it reads a line.
"""

import shlex
import sys

import ndcctools.taskvine as vine  # type: ignore[import]

port, workers, path, *command = sys.argv[1:]
manager = vine.Manager(port=int(port))
manager.enable_peer_transfers()
# A worker is often asked for the file just before it can serve it, and by default is then left
# unused for 15 s.
manager.tune("transient-error-interval", 1)
manager.tune("worker-source-max-transfers", 3)  # Faster on these links than 1, 2 or 10.
print("ready", flush=True)
while manager.stats.workers_connected < int(workers) or manager.stats.total_cores < int(workers):
    manager.wait(1)
input("ready\n")

shared = manager.declare_file(path, cache="workflow", peer_transfer=True)
for _ in range(int(workers)):
    task = vine.Task(shlex.join(command))
    task.set_cores(1)
    task.add_input(shared, "input")
    manager.submit(task)
while not manager.empty():
    if (ended := manager.wait(5)) and not ended.successful():
        sys.exit(f"a task failed: {ended.result}")
