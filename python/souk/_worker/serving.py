"""A warm worker: takes calls on descriptor 3, and answers on descriptor 4."""

from __future__ import annotations

import io
import mmap
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle  # Now, since a call may delete the archive that holds it.

from . import plain, wire

# A call may change the working folder.
_FOLDER = os.getcwd()


class _ArgumentFiles:
    """The seller leaves a file as it is for the next call that has it, whatever a call has done to
    it. So each is opened before its first call, and stays readable if that deletes it.
    """

    def __init__(self) -> None:
        self.opened: dict[str, tuple[int, int]] = {}  # Its descriptor and its date, by name.

    def open(self, parts: list[wire.Part]) -> None:
        names = {name for part in parts for name in (part[1], *part[2]) if isinstance(name, str)}
        for name in self.opened.keys() - names:
            os.close(self.opened.pop(name)[0])
        for name in names - self.opened.keys():
            descriptor = os.open(os.path.join(_FOLDER, name), os.O_RDONLY)
            self.opened[name] = descriptor, os.fstat(descriptor).st_mtime_ns

    def map(self, name: str) -> mmap.mmap:
        """A call that writes to the mapping changes only its own copy."""
        return mmap.mmap(self.opened[name][0], 0, access=mmap.ACCESS_COPY)

    def are_spoilt(self) -> bool:
        try:
            return any(os.fstat(file).st_mtime_ns != date for file, date in self.opened.values())
        except OSError:  # The call has closed one.
            return True


_files = _ArgumentFiles()

# Every pickle of a class yields the same class, and sets its attributes and methods. This has, for
# each class, the mark of the pickle that did so last.
_last_setters: WeakKeyDictionary[type, object] = WeakKeyDictionary()


class _ClassSetting(NamedTuple):
    kind: type
    state: object
    set_state: Callable[[type, object], object]
    mark: object

    def apply(self) -> None:
        if _last_setters.get(self.kind) is not self.mark:
            _last_setters[self.kind] = self.mark
            self.set_state(self.kind, self.state)


class _Unpickler(pickle.Unpickler):
    settings: list[_ClassSetting]

    def find_class(self, module: str, name: str) -> Any:
        found, settings = super().find_class(module, name), self.settings
        if not module.startswith("cloudpickle") or name != "_class_setstate":
            return found

        def set_state(kind: type, state: object) -> None:
            settings.append(_ClassSetting(kind, state, found, object()))
            settings[-1].apply()

        return set_state


def _load(data: bytes | str, buffers: tuple[str, ...]) -> tuple[Any, list[_ClassSetting]]:
    pickled: Any = data if isinstance(data, bytes) else _files.map(data)
    if pickled.find(b"_class_setstate") < 0:
        return pickle.loads(pickled, buffers=map(_files.map, buffers)), []
    file = io.BytesIO(data) if isinstance(data, bytes) else pickled
    unpickler = _Unpickler(file, buffers=map(_files.map, buffers))
    unpickler.settings = []
    return unpickler.load(), unpickler.settings


# Functions are kept so that their globals last from call to call, as in a pool of processes.
_load_small_function = lru_cache(64)(lambda _keep, *pickled: _load(*pickled))
_load_large_function = lru_cache(1)(_load_small_function.__wrapped__)


def _call(values: list[Any], parts: list[wire.Part], keywords: tuple[str, ...]) -> object:
    if _files.opened or any(buffers or type(data) is str for _, data, buffers, _ in parts):
        _files.open(parts)
    for places, data, buffers, keep in parts:
        small = isinstance(data, bytes) and not buffers
        load_function = _load_small_function if small else _load_large_function
        loaded, settings = load_function(keep, data, buffers) if keep else _load(data, buffers)
        for setting in settings:  # Other calls may have changed a kept function's classes.
            setting.apply()
        for place, value in zip(places, loaded):
            values[place] = value
    positional = len(values) - len(keywords)
    return values[0](*values[1:positional], **dict(zip(keywords, values[positional:])))


def _pickled(value: object) -> bytes:
    data: bytes = cloudpickle.dumps(value)
    return data


def _is_plain(value: object) -> bool:
    try:
        plain.encode(value)
    except plain.NotPlain:
        return False
    return True


def _describe(error: BaseException, may_pickle: bool) -> dict[str, object]:
    import traceback

    if isinstance(error, ModuleNotFoundError):
        error.msg = (
            f"{error} on the seller; give `software` an environment that has it, or `input` a "
            "module of your own"
        )
        error.args = (error.msg,)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    message, pickled = "", None
    with suppress(Exception):
        message = str(error)
    with suppress(Exception):
        pickled = _pickled(error) if may_pickle else None
    # An OSError's file name is not among its `args`.
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    return {
        "classes": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__],
        "arguments": arguments if _is_plain(arguments) else (message,),
        "attributes": {name: value for name, value in vars(error).items() if _is_plain(value)},
        "message": message,
        "traceback": "".join(traceback.format_exception(type(error), error, frames)),
        "pickle": pickled,
    }


def answer(request: bytes) -> tuple[bytes, list[Any]]:
    """The reply's kind, and its blocks of bytes."""
    values, parts, keywords, may_pickle = pickle.loads(request)
    try:
        result = _call(values, parts, keywords)
        if may_pickle:
            return wire.PICKLE, [_pickled(result)]
        try:
            return wire.PLAIN, plain.encode(result)
        except plain.NotPlain as found:
            return wire.NOT_PLAIN, plain.encode(str(found))
    except BaseException as error:
        return wire.RAISED, plain.encode(_describe(error, may_pickle))


def serve() -> None:
    worker = os.getpid()
    sys.path.insert(1, _FOLDER)  # For modules that are inputs of the job.
    os.set_inheritable(3, False)
    os.set_inheritable(4, False)
    with open(3, "rb") as requests, open(4, "wb") as answers:
        while line := requests.readline():
            kind, blocks = answer(requests.read(int(line.split()[0])))
            if os.getpid() != worker:
                os._exit(0)  # The call has forked, and only one of the two may answer.
            size = sum(map(len, blocks))
            answers.write(b"0 %d\n" % (size + wire.TRAILER.size))
            answers.writelines(blocks)
            answers.write(wire.TRAILER.pack(size, kind))
            answers.flush()
            del blocks
            if _files.opened and _files.are_spoilt():
                os._exit(0)  # The next call gets a new worker, with new files.
