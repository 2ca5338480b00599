"""Results from strangers: plain data comes back exactly, and nothing else gets through."""

import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import traceback
import unittest
from collections import Counter, OrderedDict, defaultdict, namedtuple
from datetime import date, datetime, timedelta, timezone
from types import ModuleType
from unittest import mock

import numpy as np

from souk import ResultRefused, TaskFailed
from souk._pickling import OwnCode
from souk._replies import ReplyReader, split
from souk._worker import plain, wire

VALUES = [
    *(None, True, 0, -(2**64), 2**64 - 1, 7**9000, 0.1, -0.0, float("inf"), float("nan"), 1 - 2j),
    *("", "{\n\0é😀", "\ud83d\ude00", "é" * 300, b"", b"\n\xff", bytearray(b"x")),
    *([], (), {}, set(), frozenset({1, "a", (2, b"b")}), [0.5] * 300, [0.5] * 299 + [1]),
    *({"": 1}, {"": ["bytes", 1]}, {1: "a", "1": "b", (1, 2): {b"k": b"v"}}, {"a": [(b"1", b"2")]}),
    *(Counter("abracadabra"), OrderedDict(b=1, a=2), {2**power for power in range(3000)}),
    *(date(2030, 5, 17), datetime(2030, 5, 17, 1, 2, 3, 4, timezone.utc), timedelta(-1, 2, 3)),
    *(datetime(2030, 10, 27, 2, 30, fold=1), {float("nan"): 1, float("nan"): 2}),
]
GRID = np.arange(12.0).reshape(3, 4)
ARRAYS = [
    *(GRID, GRID.T, GRID[::-2, 1::2], GRID[0, ::2], np.empty((0, 3)), np.array(5)),
    *(np.array(["é", "bc"]), np.array([1, 2], ">i2"), np.array(["2030-05-17"], "datetime64[s]")),
    np.array([(1, [2.0, 3.0])], np.dtype([("n", "u1"), ("xy", "f8", 2)], align=True)),
    *(np.float32(0.1), np.float64(0.1), np.bool_(True), np.str_("a")),
]


def read(data, kind=wire.PLAIN, bytes_max=1 << 30):
    return ReplyReader(OwnCode([]), False, bytes_max).read(data, 0, len(data), kind)


def encoded(value):
    return b"".join(plain.encode(value))


def forged(*fields, raw=b""):
    return json.dumps({"": fields}).encode() + b"\n" + raw


def raised(module, name, message="why", **changes):
    classes = [[module, name], ["builtins", "Exception"]]
    description = {"classes": classes, "arguments": (message,), "attributes": {}, "pickle": None}
    value, error = read(
        encoded({**description, "message": message, "traceback": "", **changes}), wire.RAISED
    )
    assert value is None
    return error


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Own(Exception):
    pass


class Finalized(Exception):
    def __del__(self):
        pass


class PlainData(unittest.TestCase):
    def test_values_come_back_with_their_types(self):
        for index, value in enumerate(VALUES):
            with self.subTest(index):
                result, error = read(encoded([value]))
                self.assertIsNone(error)
                self.assertIs(type(result[0]), type(value))
                if isinstance(value, (set, frozenset, int)):
                    self.assertEqual(result[0], value)
                else:
                    self.assertEqual(repr(result[0]), repr(value))

    def test_arrays_come_back_writable(self):
        results, error = read(encoded(ARRAYS))
        self.assertIsNone(error)
        for result, value in zip(results, ARRAYS, strict=True):
            self.assertIs(type(result), type(value))
            self.assertEqual((result.dtype, result.shape), (value.dtype, value.shape))
            self.assertTrue(np.array_equal(result, value))
            self.assertTrue(np.isscalar(result) or result.flags.writeable)

    def test_what_would_lose_its_meaning_is_not_plain(self):
        cycle = []
        cycle.append(cycle)
        masked = np.ma.masked_array([1], [True])
        point = namedtuple("Point", "x")(1)
        for value in (cycle, masked, point, defaultdict(int), np.array([None]), len, [object()]):
            self.assertRaises(plain.NotPlain, plain.encode, value)


class Forgeries(unittest.TestCase):
    def test_a_pickle_is_not_read(self):
        with tempfile.TemporaryDirectory() as folder:
            trap = pickle.dumps(MakesFolder(folder + "/made"))
            for kind in (wire.PICKLE, wire.PLAIN, wire.RAISED, b"?"):
                self.assertIsInstance(read(trap, kind)[1], ResultRefused)
            self.assertIs(type(raised("builtins", "ValueError", pickle=trap)), ValueError)
            self.assertEqual(os.listdir(folder), [])

    def test_bombs_and_pointers_are_refused(self):
        same_hash = [1 + index * sys.hash_info.modulus for index in range(5000)]
        cases = {
            "objects": forged("array", "|O", [1], "C", 8, raw=b"A" * 8),
            "an object field": forged("array", [["a", "|O"]], [1], "C", 8, raw=b"A" * 8),
            "a shape beyond its bytes": forged("array", "<f8", [2**40], "C", 8, raw=b"A" * 8),
            "items of no size": forged("array", "|V0", [2**60], "C", 0),
            "a field of no size": forged(
                "array", [["a", "u1", [10**9, 0]], ["b", "u1"]], [0], "C", 0
            ),
            "rows of no size": forged("array", "<f8", [2**40, 0], "C", 0),
            "a size beyond the reply": forged("bytearray", 2**40),
            "a negative size": forged("bytes", -1, raw=b"ab"),
            "nesting": b"[" * 100_000 + b"]" * 100_000 + b"\n",
            "a set with one hash": forged("set", same_hash),
            "a dict with one hash": forged("dict", same_hash, same_hash),
            "a tag that is a function": forged("eval", "1"),
        }
        for name, data in cases.items():
            with self.subTest(name):
                self.assertIsInstance(read(data)[1], ResultRefused)

    def test_memory_is_counted_before_it_is_taken(self):
        lists = encoded([[]] * 100_000)
        self.assertIn("max_result_bytes", str(read(lists, bytes_max=5 * len(lists))[1]))
        self.assertEqual(read(encoded(lists), bytes_max=5 * len(lists)), (lists, None))

    def test_what_grows_as_it_is_read_is_counted_so(self):
        fields = encoded(",".join("b" * 20_000)).split(b"\n")
        cases = {
            "floats": encoded([0.5] * 10_000),
            "wide text": encoded("x" * 100_000 + "😀"),
            "wide text in JSON": encoded({"x" * 100_000 + "😀": 1}),
            "fields": forged("array", json.loads(fields[0]), [0], "C", 0, raw=fields[1]),
        }
        for name, data in cases.items():
            with self.subTest(name):
                self.assertIn("max_result_bytes", str(read(data, bytes_max=3 * len(data))[1]))
                self.assertIsNone(read(data)[1])

    def test_a_damaged_reply_gives_a_value_or_a_refusal(self):
        chance = random.Random(1)
        whole = [encoded(value) for value in VALUES + ARRAYS if len(encoded(value)) < 200]
        refused = 0
        for _ in range(3000):
            data = bytearray(chance.choice(whole))
            data[chance.randrange(len(data))] = chance.choice(b'0129-[]{}",:OV\n\xff')
            error = read(bytes(data), chance.choice([wire.PLAIN, wire.PLAIN, wire.RAISED]))[1]
            self.assertIsInstance(error, (ResultRefused, type(None)))
            refused += error is not None
        self.assertTrue(0 < refused < 3000)

    def test_a_trailer_cannot_point_outside_the_output(self):
        self.assertEqual(split(b"said" + b"1\n" + wire.TRAILER.pack(2, b"v")), (4, 6, b"v"))
        for stdout in (b"", b"short", b"1\n" + wire.TRAILER.pack(3, b"v")):
            self.assertEqual(split(stdout), (0, 0, b""))

    def test_an_exception_names_only_loaded_exceptions(self):
        self.assertIs(type(raised("numpy.linalg", "LinAlgError")), np.linalg.LinAlgError)
        for module, name in ("os", "system"), ("this", "Error"), (__name__, "Finalized"):
            error = raised(module, name)
            self.assertEqual((type(error), str(error)), (Exception, f"{name}: why"))
        self.assertNotIn("this", sys.modules)
        self.assertIs(type(raised("", "", classes=[["builtins", "SystemExit"]])), TaskFailed)

    def test_an_exception_sets_no_state_of_a_library(self):
        name = subprocess.SubprocessError.__name__
        self.assertEqual(vars(raised("subprocess", name, attributes={"cmd": "x"})), {})

    def test_no_method_of_a_library_runs_on_an_exception(self):
        ran = []
        library = sys.modules["library"] = ModuleType("library")
        self.addCleanup(sys.modules.pop, "library")
        for method in "__str__", "__repr__", "__setattr__", "__eq__", "__bool__", "__getattr__":
            members = {"__module__": "library", method: lambda *args: ran.append(args) or "why"}
            library.Error = type(
                "Error", (KeyError if method == "__eq__" else ValueError,), members
            )
            derived = type("Derived", (library.Error,), {})
            with mock.patch.dict(globals(), Derived=derived):
                for module, name, kind in (
                    ("library", "Error", library.Error),
                    (__name__, "Derived", derived),
                ):
                    error = raised(module, name, "'why'", arguments=("why",))
                    traceback.format_exception(type(error), error, None)
                    self.assertTrue(error and error != 1 and "why" in str(error) + repr(error))
                    self.assertEqual(ran, [])
                    keeps_class = method not in ("__bool__", "__getattr__")
                    self.assertEqual(isinstance(error, kind), keeps_class)

    def test_an_exception_is_harmless_to_print(self):
        place = ("f", 1, 1, "\x1b[2J", 1, 10**6)
        for error in (
            raised("builtins", "SyntaxError", "why (f, line 1)", arguments=("why", place)),
            raised(__name__, "Own", attributes={"__notes__": ["\x1b[2J"]}),
        ):
            self.assertIsInstance(error, (SyntaxError, Own))
            printed = "".join(traceback.format_exception(type(error), error, None))
            self.assertTrue("\x1b" not in printed and len(printed) < 1000)

    def test_an_exception_controls_no_terminal_and_reads_no_file(self):
        frame = f'  File "{__file__}", line 1, in f\n'
        error = raised("builtins", "ValueError", "\x1b[2J", traceback=frame + "\x1b[2J")
        self.assertEqual(str(error), "\ufffd[2J")
        self.assertEqual(str(error.__cause__), "on the seller:\n" + frame + "\ufffd[2J")


if __name__ == "__main__":
    unittest.main()
