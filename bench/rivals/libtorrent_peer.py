"""One BitTorrent peer, for Debian's python3-libtorrent.

    libtorrent_peer.py create TORRENT INPUT
    libtorrent_peer.py serve TORRENT FOLDER ADDRESS PORT OTHERS COMMAND...

`serve` prints "ready" when it has checked FOLDER. Once it reads a line, it dials OTHERS, a JSON
list of addresses. It runs COMMAND when it has downloaded everything, and goes on seeding.
"""

import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import libtorrent as lt  # type: ignore[import]

PIECE_BYTES = 128 << 10
SETTINGS = {
    "enable_dht": False, "enable_lsd": False, "enable_upnp": False, "enable_natpmp": False,
    "enable_outgoing_utp": False,  # uTP yields to other traffic by design.
    "unchoke_slots_limit": -1,
    # The rarest piece first from the start, and short queues: the seed then repeats less.
    "initial_picker_threshold": 0, "whole_pieces_threshold": 0, "request_queue_time": 1,
    "alert_mask": lt.alert_category.status | lt.alert_category.storage | lt.alert_category.error,
}


def create(torrent: str, source: str) -> None:
    files = lt.file_storage()
    lt.add_files(files, source)
    # Version 2 would pad each small file to a whole piece.
    creator = lt.create_torrent(files, PIECE_BYTES, lt.create_torrent.v1_only)
    lt.set_piece_hashes(creator, str(Path(source).parent))
    Path(torrent).write_bytes(lt.bencode(creator.generate()))


def await_alert(session: Any, kind: type) -> None:
    while not any(isinstance(alert, kind) for alert in session.pop_alerts()):
        session.wait_for_alert(1000)


def serve(torrent: str, folder: str, address: str, port: str, others: str, *command: str) -> None:
    session = lt.session({**SETTINGS, "listen_interfaces": f"{address}:{port}"})
    # No flags, since by default a torrent is paused until a queue starts it.
    handle = session.add_torrent({"ti": lt.torrent_info(torrent), "save_path": folder, "flags": 0})
    await_alert(session, lt.torrent_checked_alert)
    seeding = handle.status().is_seeding
    input("ready\n")
    for other in json.loads(others):
        handle.connect_peer((other, int(port)))
    if not seeding:
        await_alert(session, lt.cache_flushed_alert)
        subprocess.run(command)
    signal.pause()


if sys.argv[1] == "create":
    create(*sys.argv[2:])
else:
    serve(*sys.argv[2:])
