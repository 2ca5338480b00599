"""tcp_copy.py ADDRESS PORT send FILE, or receive FILE COMMAND...: copies a file over plain TCP.

The sender starts when it has read a line. The receiver runs COMMAND once it has the file.
"""

import shutil
import signal
import socket
import subprocess
import sys

host, port, role, path, *command = sys.argv[1:]
if role == "send":
    input("ready\n")
    with socket.create_connection((host, int(port))) as link, open(path, "rb") as source:
        link.sendfile(source)
    signal.pause()  # Its memory is read afterwards.
else:
    with socket.create_server((host, int(port))) as server, open(path, "wb") as target:
        print("ready", flush=True)
        shutil.copyfileobj(server.accept()[0].makefile("rb"), target, 1 << 20)
    subprocess.run(command)
