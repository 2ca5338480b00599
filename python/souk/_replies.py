"""Turns a worker's reply into a result or an exception. The reply may be a stranger's."""

from __future__ import annotations

import builtins
import functools
import io
import linecache
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ._pickling import OwnCode
from ._worker import plain, wire
from .errors import ResultRefused, TaskFailed, printable

_FRAME = re.compile(r'^( +)File "([^"\n]*)", line (\d{1,9}), in .*\n(?!\1  )', re.MULTILINE)
# The special members that making, raising, comparing and printing an exception here do not run.
_UNUSED_MEMBERS = frozenset(
    f"__{name}__"
    for name in (
        *("new", "init", "init_subclass", "class_getitem", "dict", "weakref"),
        *("reduce", "reduce_ex", "getstate", "setstate", "getnewargs", "copy", "deepcopy"),
    )
)


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised."""


def _find_class(module: str, name: str) -> object:
    """Looks only at what is loaded, since importing a module would run it."""
    found: object = sys.modules.get(module)
    for word in name.split(".", 16):
        found = getattr(found, "__dict__", {}).get(word)
    return found


def _is_builtin(kind: type) -> bool:
    return vars(builtins).get(kind.__name__) is kind


@functools.lru_cache(256)
def _with_builtin_methods(kind: type, names: frozenset[str]) -> Any:
    """A subclass that looks the same. It raises AttributeError if no built-in class has a name."""
    base = next(filter(_is_builtin, kind.__mro__))
    members = {name: getattr(base, name) for name in names}
    members.update(__module__=kind.__module__, __qualname__=kind.__qualname__)
    return type(kind.__name__, (kind,), members)


class _Unpickler(pickle.Unpickler):
    """For sellers that are trusted."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle") or name != "_class_setstate":
            return found
        # A class that comes back would replace the original's methods with copies.
        return lambda kind, state: (
            kind if _find_class(kind.__module__, kind.__qualname__) is kind else found(kind, state)
        )


def split(stdout: bytes) -> tuple[int, int, bytes]:
    """Where the reply starts and ends, and its kind. What the call printed comes before it."""
    end = len(stdout) - wire.TRAILER.size
    if end >= 0:
        size, kind = wire.TRAILER.unpack_from(stdout, end)
        if size <= end:
            return end - size, end, kind
    return 0, 0, b""


class ReplyReader:
    def __init__(self, own: OwnCode, unpickle: bool, bytes_max: int) -> None:
        self._own, self._unpickle, self._bytes_max = own, unpickle, bytes_max

    def too_large(self) -> ResultRefused:
        return ResultRefused(
            f"the result needs over {self._bytes_max:,} bytes of memory; raise `max_result_bytes`"
        )

    def read(
        self, stdout: bytes, start: int, end: int, kind: bytes
    ) -> tuple[Any, Exception | None]:
        """The call's result, or the exception that stands for it."""
        if kind == wire.PICKLE and self._unpickle:
            try:
                return _Unpickler(io.BytesIO(memoryview(stdout)[start:end])).load(), None
            except Exception as error:
                return None, error
        try:
            if kind not in (wire.PLAIN, wire.RAISED, wire.NOT_PLAIN):
                raise ValueError("it is of no known kind")
            value = plain.decode(stdout, start, end, self._bytes_max)
            if kind == wire.PLAIN:
                return value, None
            if kind == wire.RAISED:
                return None, self._exception(value)
            return None, ResultRefused(
                f"the result holds {printable(value)}, and unpickling that would let its seller "
                "run code here; return plain data or NumPy arrays, list the ids (not the names) of "
                "the sellers that you trust in `allow_seller`, or give `unpickle=True`"
            )
        except MemoryError:
            return None, self.too_large()
        except Exception as error:
            return None, ResultRefused(printable(f"the result cannot be read: {error!r:.200}"))

    def _exception(self, raised: dict[str, Any]) -> Exception:
        error = next(self._likenesses(raised))
        text = _FRAME.sub(self._add_source, printable(raised["traceback"]))
        error.__cause__ = RemoteTraceback("on the seller:\n" + text.rstrip("\n"))
        return error

    def _likenesses(self, raised: dict[str, Any]) -> Iterator[Exception]:
        """Exceptions that stand for the one raised, the most faithful first."""
        message = printable(raised["message"])
        if self._unpickle and raised["pickle"]:
            with suppress(Exception):
                error = _Unpickler(io.BytesIO(raised["pickle"])).load()
                if isinstance(error, Exception):
                    yield error
        named = printable(raised["classes"][0][1]) + ": " + message
        for depth, (module, name) in enumerate(raised["classes"][:64]):
            kind = _find_class(module, name)
            # A finalizer might do anything with what the seller has chosen.
            if (
                isinstance(kind, type)
                and issubclass(kind, Exception)
                and not hasattr(kind, "__del__")
            ):
                for arguments in (raised["arguments"], (message,)) if depth == 0 else ((named,),):
                    with suppress(Exception):
                        error = self._make(kind, arguments, raised["attributes"])
                        if str(error) == (named if depth else message):
                            yield error
        # SystemExit and KeyboardInterrupt, above all, would end the buyer's program.
        yield TaskFailed("the call raised " + named)

    def _library_methods(self, kind: type[Exception]) -> frozenset[str]:
        """Those that Python calls by itself, such as `__str__`."""
        return frozenset(
            name
            for base in kind.__mro__
            if not _is_builtin(base) and not self._own.has(base.__module__)
            for name, member in vars(base).items()
            if name.startswith("__") and name.endswith("__") and name not in _UNUSED_MEMBERS
            if callable(member) or hasattr(type(member), "__get__")
        )

    def _make(self, kind: Any, arguments: Any, attributes: Any) -> Exception:
        """Runs no constructor but a built-in one. No library's method gets the seller's values."""
        base: type[Exception] = next(filter(_is_builtin, kind.__mro__))
        if issubclass(kind, SyntaxError) and len(arguments) > 1:
            # Printing it would show the seller's text raw, over a line of any number of carets.
            raise ValueError("it has a place in a text")
        methods = self._library_methods(kind)
        error: Exception = base.__new__(
            _with_builtin_methods(kind, methods) if methods else kind, *arguments
        )
        base.__init__(error, *arguments)
        if self._own.has(kind.__module__):
            vars(error).update(
                (name, value)
                for name, value in attributes.items()
                if not hasattr(kind, name) and name != "__notes__"  # Those are printed raw.
            )
        return error

    def _add_source(self, frame: re.Match[str]) -> str:
        """A seller does not have the source of the functions that were sent to it."""
        indent, path, number = frame.groups()
        line = linecache.getline(path, int(number)) if path in self._own.source_files else ""
        return frame[0] + (f"{indent}  {line.strip()}\n" if line else "")
