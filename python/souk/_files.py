"""Large values, as the files in which they travel."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
import weakref
from collections import OrderedDict, deque

# Older files are forgotten, which only costs writing one again.
_REMEMBERED_MAX = 4096
_REMEMBERED_BYTES_MAX = 1 << 30


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        os.unlink(path)


class File:
    """Bytes that wait in a temporary file until the peer holds its own copy."""

    def __init__(self, name: str, data: bytes | memoryview, stored: object) -> None:
        self.name = name
        self.size = len(data)
        self.stored = stored  # What the peer calls its copy, or None.
        self.path = ""
        if stored is None:
            descriptor, self.path = tempfile.mkstemp(prefix="souk-")
            self.remove = weakref.finalize(self, _remove, self.path, os.getpid())
            with open(descriptor, "wb") as file:
                file.write(data)


class Files:
    """One job's files, named by their content so that each is written and sent once.

    The peer holds a file for as long as its File exists here.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_name: weakref.WeakValueDictionary[str, File] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[str, File] = OrderedDict()
        self._recent_bytes = 0
        self._held: dict[str, object] = {}  # What the peer calls them, by name.
        self._dropped: deque[str] = deque()  # A finalizer adds to it, so it takes no lock.

    def add(self, data: bytes | memoryview) -> File:
        # Whole hashes would take more room than the names of a task's files have.
        name = ".souk-" + hashlib.sha256(data).hexdigest()[:48]
        with self._lock:
            file = self._by_name.get(name)
            if file is None:
                file = self._by_name[name] = File(name, data, self._held.get(name))
                weakref.finalize(file, self._dropped.append, name)
        return file

    def note_call(self, files: list[File]) -> None:
        """Remembers the files of the latest call, and of as many earlier ones as fit."""
        with self._lock:
            for file in files:
                self._recent_bytes += file.size * (self._recent.pop(file.name, None) is None)
                self._recent[file.name] = file
            while len(self._recent) > len(files) and (
                len(self._recent) > _REMEMBERED_MAX or self._recent_bytes > _REMEMBERED_BYTES_MAX
            ):
                self._recent_bytes -= self._recent.popitem(last=False)[1].size

    def note_held(self, file: File, stored: object) -> None:
        with self._lock:
            file.stored = self._held[file.name] = stored
        file.remove()

    def take_dropped(self) -> list[object]:
        """The files that the peer need no longer hold."""
        if not self._dropped:
            return []
        with self._lock:
            names = {self._dropped.popleft() for _ in range(len(self._dropped))}
            gone = (name for name in names if name in self._held and name not in self._by_name)
            return [self._held.pop(name) for name in gone]
