"""Turns a function and its arguments into a request for a worker."""

from __future__ import annotations

import io
import itertools
import operator
import pickle
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ._files import File, Files
from ._pickling import OwnCode, Pickler, fingerprint
from ._worker import wire

# The most that travels inside a task's grant. Anything larger becomes a file.
_INLINE_BYTES_MAX = 16 << 10
_TASK_FILES_MAX = 64
_SCALARS = frozenset({type(None), bool, float, complex})
# Two values may share these without a call being able to tell.
_IMMUTABLE = (str, bytes, tuple, frozenset, type, CodeType, FunctionType, ModuleType, type(len))
_FUNCTIONS_REMEMBERED_MAX = 64
_KEEP_UNCHANGING = 1


class _Pickle(NamedTuple):
    data: bytes
    buffers: list[memoryview]
    pickler: Pickler


class Packed(NamedTuple):
    """Values that are ready to travel."""

    data: bytes | str
    buffers: tuple[str, ...]
    files: list[File]
    keep: int  # As in wire.Part.


class Put:
    """Stands for a value in any number of calls to one executor."""

    def __init__(self, packer: Packer, packed: Packed) -> None:
        self.packer, self.packed = packer, packed

    def __reduce__(self) -> str:
        raise TypeError("what put() returns must be an argument itself, not a part of one")


def _share_objects(pickles: list[_Pickle]) -> bool:
    """Whether pickling these apart has made two objects of one."""
    seen: set[int] = set()
    for _, _, pickler in pickles:
        memo = pickler.memo.copy()
        for key in seen.intersection(memo):
            shared = memo[key][1]
            if not isinstance(shared, _IMMUTABLE) and not _is_dtype(shared):
                return True
        seen.update(memo)
    return False


def _are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _is_dtype(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].dtype)


class Packer:
    """Packs each value by itself, so that a large one that many calls have is the same file."""

    def __init__(self, own: OwnCode, files: Files, may_pickle_results: bool) -> None:
        self._own, self._may_pickle_results = own, may_pickle_results
        self._files = files
        self._functions: dict[int, tuple[list[object], int, Packed]] = {}  # By their code.
        self._keeps: dict[int, tuple[list[object], int]] = {}  # Likewise.
        self._new_keeps = itertools.count(_KEEP_UNCHANGING + 1)

    def _pickle(self, values: list[object], files_max: int) -> _Pickle:
        buffers: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes <= _INLINE_BYTES_MAX or len(buffers) + 1 >= files_max:
                return True
            buffers.append(buffer.raw())
            return False

        file = io.BytesIO()
        pickler = Pickler(file, self._own, stays_inside)
        pickler.dump(values)
        return _Pickle(file.getvalue(), buffers, pickler)

    def _store(self, pickled: _Pickle, keep: int = 0) -> Packed:
        files = [self._files.add(buffer) for buffer in pickled.buffers]
        buffers = tuple(file.name for file in files)
        if len(pickled.data) <= _INLINE_BYTES_MAX:
            return Packed(pickled.data, buffers, files, keep)
        file = self._files.add(pickled.data)
        return Packed(file.name, buffers, [*files, file], keep)

    def put(self, value: object) -> Put:
        pickled = self._pickle([value], _TASK_FILES_MAX // 8)
        return Put(
            self, self._store(pickled, next(self._new_keeps) * (type(value) is FunctionType))
        )

    def _keep_for(self, function: Any, mutable: list[object], packed: Packed) -> int:
        """What calls do to an object lasts in a worker, and must not reach another that looks the
        same. So the number changes when the function refers to other objects.
        """
        key = id(function.__code__)
        then, keep = self._keeps.get(key) or ((), 0)
        if not _are_same(mutable, then):
            if len(self._keeps) >= _FUNCTIONS_REMEMBERED_MAX or packed.files:
                self._keeps.clear()
            keep = next(self._new_keeps)
            self._keeps[key] = mutable, keep
        return keep

    def _pack_unchanging(self, function: Any, now: list[object]) -> Packed:
        """Most functions refer to nothing that changes, and pickling is most of a call's cost."""
        # A pickle also names the submodules that are loaded and that its function may use.
        key, modules = id(function.__code__), len(sys.modules)
        then, modules_then, packed = self._functions.get(key) or ((), 0, None)
        if packed and modules == modules_then and _are_same(now, then):
            return packed
        packed = self._store(self._pickle([function], 1), _KEEP_UNCHANGING)
        if len(self._functions) >= _FUNCTIONS_REMEMBERED_MAX or packed.files:
            self._functions.clear()
        self._functions[key] = now, modules, packed
        return packed

    def pack(
        self, function: object, args: Sequence[object], kwargs: dict[str, object]
    ) -> tuple[bytes, list[File]]:
        """The request, and the files that it names."""
        values = [function, *args, *kwargs.values()]
        packed: list[tuple[tuple[int, ...], Packed]] = []
        places = []
        found, mutable = (
            fingerprint(function, self._own) if type(function) is FunctionType else ([], [])
        )
        for place, value in enumerate(values):
            if type(value) is Put:
                if value.packer is not self:
                    raise ValueError("this value was put() into another executor")
                packed.append(((place,), value.packed))
            elif place == 0 and found and not mutable:
                packed.append(((place,), self._pack_unchanging(value, found)))
            elif not _is_small(value) or len(values) > _TASK_FILES_MAX:
                places.append(place)
        if places:
            files_max = _TASK_FILES_MAX - sum(len(part.files) for _, part in packed)
            packed += self._pack_places(values, places, files_max)

        parts: list[wire.Part] = []
        files: list[File] = []
        for group, part in packed:
            keep = 0
            if group == (0,):
                keep = self._keep_for(function, mutable, part) if mutable else part.keep
            parts.append((group, part.data, part.buffers, keep))
            files += part.files
            for place in group:
                values[place] = None
        if len(files) > _TASK_FILES_MAX:
            raise ValueError(f"a call's arguments from put() take over {_TASK_FILES_MAX} files")
        request: wire.Request = (values, parts, tuple(kwargs), self._may_pickle_results)
        return pickle.dumps(request, 5), files

    def _pack_places(
        self, values: list[object], places: list[int], files_max: int
    ) -> list[tuple[tuple[int, ...], Packed]]:
        if len(places) <= files_max:
            apart = [self._pickle([values[place]], files_max // len(places)) for place in places]
            if len(apart) == 1 or not _share_objects(apart):
                return [((place,), self._store(pickled)) for place, pickled in zip(places, apart)]
        together = self._pickle([values[place] for place in places], files_max)
        return [(tuple(places), self._store(together))]


def _is_small(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() <= 1024)
    return kind in _SCALARS or ((kind is str or kind is bytes) and len(value) <= 1024)
