"""The package as its user sees it. It needs a market whose one seller has two slots."""

import contextlib
import ctypes
import importlib
import io
import itertools
import json
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
import unittest
from concurrent.futures import BrokenExecutor, CancelledError, TimeoutError, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import souk

SCALE = 1
CALLS = []


@dataclass
class Point:
    x: int

    def scaled(self):
        return SCALE * self.x


class Diverged(ArithmeticError):
    def __init__(self, step):
        super().__init__(f"at step {step}")
        self.step = step


def scaled(x):
    return SCALE * x


def count_calls():
    CALLS.append(None)
    return len(CALLS)


def diverge():
    raise Diverged(7)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def bytes_sent():
    metrics = subprocess.check_output(["souk", "metrics"], text=True)
    return int(metrics.split('souk_file_bytes_total{direction="sent"}')[1].split()[0])


def write_modules(**sources):
    for name, source in sources.items():
        Path(name + ".py").write_text(source)
    sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()


class Calls(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.pool = souk.Executor()
        cls.addClassCleanup(cls.pool.shutdown)

    def call(self, fn, /, *args, **kwargs):
        return self.pool.submit(fn, *args, **kwargs).result(60)

    def test_results_reach_their_own_futures(self):
        futures = [self.pool.submit(divmod, x, 7) for x in range(200)]
        self.assertEqual(
            [future.result() for future in futures], [divmod(x, 7) for x in range(200)]
        )
        self.assertEqual(self.call(lambda *a, **k: (a, k), 1, [2], fn={3}), ((1, [2]), {"fn": {3}}))
        self.assertEqual(self.call(lambda *a: sum(map(sum, a)), *[[1] for _ in range(500)]), 500)

    def test_map_keeps_order_in_chunks_and_on_endless_input(self):
        for chunksize in (1, 7):
            powers = self.pool.map(pow, range(20), itertools.repeat(2), chunksize=chunksize)
            self.assertEqual(list(powers), [x * x for x in range(20)])
        endless = self.pool.map(abs, itertools.count(), buffersize=1)
        self.assertEqual(list(itertools.islice(endless, 5)), [0, 1, 2, 3, 4])

    def test_a_call_has_the_values_of_the_moment_of_its_submission(self):
        numbers, futures = np.zeros(10_000), []
        for step in (1, 2, 3):
            numbers[-1] = step
            with mock.patch.dict(globals(), SCALE=step):
                futures += [self.pool.submit(scaled, 10), self.pool.submit(np.sum, numbers)]
        self.assertEqual([future.result() for future in futures], [10, 1, 20, 2, 30, 3])

    def test_a_function_is_pickled_again_when_what_it_uses_changes(self):
        def with_list(numbers):
            return lambda: scaled(numbers[0][0])

        def with_constants(a, b):
            return lambda b=b: (a, b, scaled(1))

        numbers = [1]
        first = with_list((numbers,))
        futures = [self.pool.submit(first)]
        numbers[0] = 2
        futures += [self.pool.submit(first)]
        futures += [self.pool.submit(with_constants(*pair)) for pair in [(1, 1), (2, 1), (2, 3)]]
        with mock.patch.dict(globals(), SCALE=4):
            futures += [self.pool.submit(with_constants(2, 3))]
        expected = [1, 2, (1, 1, 1), (2, 1, 1), (2, 3, 1), (2, 3, 4)]
        self.assertEqual([future.result() for future in futures], expected)

    def test_a_kept_function_has_its_classes_as_they_were_sent(self):
        # More values than slots, so that a worker meets an earlier one again.
        scales = [1, 2, 3] * 4
        for scale in scales:
            with mock.patch.dict(globals(), SCALE=scale):
                self.assertEqual(self.call(lambda: Point(1).scaled()), scale)

    def test_a_call_may_have_more_large_arrays_than_a_task_has_files(self):
        arrays = [np.full(2100, float(index)) for index in range(70)]
        self.assertEqual(self.call(lambda arrays: [a[-1] for a in arrays], arrays), [*range(70)])

    def test_arguments_that_share_an_object_still_do(self):
        node = [1]
        self.assertTrue(self.call(lambda graph, node: graph["n"] is node, {"n": node}, node))

    def test_globals_last_in_a_worker_and_arguments_do_not(self):
        def add_one(numbers):
            numbers += 1
            return numbers.sum()

        self.assertGreater(max(self.call(count_calls) for _ in range(6)), 1)
        self.assertEqual({self.call(partial(add_one, np.zeros(9000))) for _ in range(6)}, {9000})

    def test_a_call_does_not_change_another_object_that_looks_the_same(self):
        def counter(seen):
            return lambda: seen.append(None) or len(seen)

        def count_from(count):
            def count_on():
                nonlocal count
                count += 1
                return count

            return count_on

        self.assertEqual({self.call(counter([])) for _ in range(4)}, {1})
        self.assertEqual({self.call(count_from(0)) for _ in range(4)}, {1})
        for _ in range(4):
            with mock.patch.dict(globals(), CALLS=[]):
                self.assertEqual(self.call(count_calls), 1)

    def test_a_large_argument_travels_once(self):
        numbers, text = np.random.default_rng(1).random(1 << 17), os.urandom(1 << 20)
        put = self.pool.put(text)
        before = bytes_sent()
        futures = [
            self.pool.submit(
                lambda n, t, i: (n[0][i], t[i]), [numbers, i], put if i % 2 else text, i
            )
            for i in range(10)
        ]
        self.assertEqual([f.result() for f in futures], [(numbers[i], text[i]) for i in range(10)])
        self.assertTrue(2 << 20 <= bytes_sent() - before < 3 << 20)
        wait_until(lambda: not any(Path(os.environ["TMPDIR"]).glob("souk-*")))
        self.assertRaisesRegex(TypeError, "an argument itself", self.pool.submit, len, [put])

    @mock.patch("souk._files._REMEMBERED_BYTES_MAX", 0)
    def test_the_peer_holds_only_arguments_that_may_come_again(self):
        def held():
            with contextlib.closing(sqlite3.connect(os.environ["SOUK_HOME"] + "/state.db")) as db:
                rows = db.execute("SELECT size / 10000 FROM added_files WHERE first_task < 0")
                return {size for (size,) in rows} & {41, 42, 43}

        put = self.pool.put(bytes(410000))
        for value, size in (put, 410000), (bytes(420000), 420000), (bytes(430000), 430000):
            self.assertEqual(self.call(len, value), size)
        wait_until(lambda: self.call(abs, 1) and held() == {41, 43})
        self.assertEqual((self.call(len, put), self.call(len, bytes(420000))), (410000, 420000))
        del put
        wait_until(lambda: self.call(abs, 1) and held() == {42})

    def test_a_call_cannot_spoil_the_arguments_of_later_ones(self):
        def spoil(how, data):
            for name in os.listdir():
                os.remove(name) if how == "delete" else Path(name).write_bytes(bytes(100000))
            return data[-1]

        with souk.Executor(max_running=1, unpickle=True) as pool:
            data = np.arange(10000)
            hows = ["delete", "delete", "overwrite", "overwrite", "delete"]
            results = pool.map(lambda how, data: spoil(how, data.copy()), hows, [data] * 5)
            self.assertEqual(list(results), [9999] * 5)

    def test_a_large_result(self):
        self.assertTrue(np.array_equal(self.call(np.arange, 1 << 19), np.arange(1 << 19)))

    def test_an_exception_keeps_its_class_and_traceback(self):
        with self.assertRaises(Diverged) as caught:
            self.call(diverge)
        self.assertEqual((str(caught.exception), caught.exception.step), ("at step 7", 7))
        shown = "".join(traceback.format_exception(caught.exception))
        self.assertIn("in diverge\n    raise Diverged(7)\n", shown)
        missing = self.pool.submit(open, "/no/such").exception()
        self.assertEqual((type(missing), missing.filename), (FileNotFoundError, "/no/such"))
        self.assertRaisesRegex(souk.TaskFailed, "SystemExit: 3", self.call, sys.exit, 3)
        self.assertRaisesRegex(ImportError, "`software`", self.call, __import__, "no_such")
        self.assertRaises(TypeError, self.pool.submit, id, threading.Lock())

    def test_a_crash_fails_only_its_call(self):
        def crash():
            print("last words", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGKILL)

        futures = [self.pool.submit(crash), self.pool.submit(abs, -1)]
        self.assertRaisesRegex(souk.TaskFailed, "(?s)signal.*last words", futures[0].result)
        self.assertEqual(futures[1].result(), 1)

    def test_what_a_call_prints_is_printed_here(self):
        def talk():
            print("out\x1b")
            print("err", end="", file=sys.stderr)
            ctypes.CDLL(None).puts(b"C")
            return os.system("echo child")

        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            self.assertEqual(self.call(talk), 0)
        self.assertEqual((out.getvalue(), err.getvalue()), ("out\ufffd\nC\nchild\n", "err"))

    def test_the_users_own_modules_travel(self):
        write_modules(
            own_a="import own_b, typing\nT = typing.TypeVar('T')\n"
            "class Factor(typing.NamedTuple): n: int\n"
            "def double(x): return Factor(2).n * x\ndef f(x): return own_b.fib(x)\n",
            own_b="import functools, own_a\n@functools.cache\n"
            "def fib(n): return own_a.double(n) if n < 2 else fib(n - 1) + fib(n - 2)\n",
        )
        self.assertEqual(self.call(importlib.import_module("own_a").f, 80), 2 * 23416728348467685)

    def test_a_module_that_cannot_be_pickled_is_named(self):
        write_modules(own_d="import threading\nlock = threading.Lock()\ndef f(): return lock\n")
        with self.assertRaisesRegex(pickle.PicklingError, "own_d.*`input`"):
            self.pool.submit(importlib.import_module("own_d").f)

    def test_only_plain_data_comes_from_a_stranger(self):
        self.assertRaisesRegex(souk.ResultRefused, "__main__.Point.*unpickle", self.call, Point, 1)
        self.assertEqual(self.call(Point.scaled, Point(3)), 3)

    def test_cancelling_frees_the_slots(self):
        sleepers = [self.pool.submit(time.sleep, 600) for _ in range(4)]
        wait_until(lambda: self.pool.job.status()["tasks"]["running"] >= 2)
        self.assertTrue(all(future.cancel() for future in sleepers))
        self.assertEqual(wait(sleepers, 0).done, set(sleepers))
        self.assertRaises(CancelledError, sleepers[0].result)
        self.assertEqual(self.call(abs, -1), 1)


class Executors(unittest.TestCase):
    def test_listed_sellers_may_return_objects(self):
        write_modules(own_c="def f(): return 5\n")
        with souk.Executor(allow_seller="seller1") as pool:
            self.assertRaisesRegex(
                souk.ResultRefused, "not the names", pool.submit(Point, 2).result
            )
        [seller] = json.loads(subprocess.check_output(["souk", "peers", "--json"]))
        with souk.Executor(allow_seller=seller["id"][:12], input=Path("own_c.py")) as pool:
            self.assertEqual(pool.submit(lambda: __import__("own_c").f()).result(), 5)
            self.assertEqual(pool.submit(Point, 2).result(), Point(2))
            last = pool.submit(abs, -1)
        self.assertEqual((last.result(0), pool.job.status()["state"]), (1, "succeeded"))
        self.assertIs(Point.scaled.__globals__, globals())
        self.assertRaisesRegex(RuntimeError, "after shutdown", pool.submit, abs, 1)

    def test_a_job_that_is_cancelled_outside_breaks_its_executor(self):
        with souk.Executor(hold=True) as pool:
            future = pool.submit(abs, 1)
            pool.job.cancel()
            self.assertRaises(BrokenExecutor, future.result, 60)
            self.assertRaises(BrokenExecutor, pool.submit, abs, 1)

    def test_shutdown_can_cancel_every_call(self):
        pool = souk.Executor(hold=True)
        futures = [pool.submit(abs, x) for x in range(3)]
        pool.shutdown(cancel_futures=True)
        self.assertTrue(all(future.cancelled() for future in futures))
        self.assertRaisesRegex(souk.JobFailed, "was cancelled", pool.job.wait, 60)

    def test_another_python_is_pointed_to_software(self):
        os.mkdir("tools")
        for options, error in ({}, BrokenExecutor), ({"software": "tools"}, souk.TaskFailed):
            with mock.patch("sys.version_info", (3, 8, 0)), souk.Executor(**options) as pool:
                self.assertRaisesRegex(error, r"3\.8.*`software`", pool.submit(abs, 1).result, 60)

    def test_wrong_options_are_named(self):
        self.assertRaisesRegex(souk.Error, "ram", souk.Executor, ram="lots")
        self.assertRaisesRegex(TypeError, "`output`", souk.Executor, output="x")
        self.assertRaisesRegex(souk.PeerDown, "souk up", souk.Executor, home="nowhere")


class Jobs(unittest.TestCase):
    def test_submit_wait_and_fetch(self):
        Path("in").write_text("x")
        parts = souk.submit(["cp", "in", "part{}"], array="1-2", input=Path("in"), output="part{}")
        merged = souk.submit("cat part1 part2", from_=parts)
        self.assertEqual(merged.wait().stdout(), b"xx")
        self.assertEqual(souk.Job(parts.id[:8]).fetch("results")["tasks"], 2)
        self.assertEqual(Path("results/2/files/part2").read_text(), "x")

    def test_wait_raises_unless_the_job_succeeds(self):
        self.assertRaisesRegex(souk.JobFailed, "task 1: .*3", souk.submit("sh -c 'exit 3'").wait)
        held = souk.submit("true", hold=True)
        self.assertRaises(TimeoutError, held.wait, 0.01)
        held.cancel()
        self.assertRaisesRegex(souk.JobFailed, "was cancelled", held.wait)


if __name__ == "__main__":
    unittest.main()
