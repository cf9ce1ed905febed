import threading
import time
from itertools import count, islice
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import InputError
from hdsim_evaluation import stress
from hdsim_evaluation.compressed_list import BLOCK, CompressedList
from hdsim_evaluation.executors import options
from hdsim_evaluation.executors.executor import MOST_LOSSES, Executor, Worker, WorkerLost, calling


class Frail(Worker):
    """It is lost at its call number `lasts`. With None it never gets a CPU."""

    def __init__(self, lasts):
        self.lasts, self.closed, self.interrupted = lasts, False, threading.Event()

    def start(self):
        if self.lasts is None:
            self.interrupted.wait()
            raise WorkerLost

    def call(self, function, *args):
        if not self.lasts:
            raise WorkerLost("its node died")
        self.lasts -= 1
        return function(*args)

    def renew(self):
        pass

    def interrupt(self):
        self.interrupted.set()

    def close(self):
        self.closed = True


def workers_that_last(lives, made):
    lives = iter(lives)

    def new():
        made.append(worker := Frail(next(lives, None)))
        return worker

    return new


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 5), max_size=8), st.integers(1, 4), st.integers(1, 3))
def test_each_task_is_done_once_and_in_order_though_workers_are_lost_and_never_replaced(lives, size, ahead):
    made, done = [], []
    tasks = (calling(lambda n: done.append(n) or -n, number) for number in range(30))
    with Executor(workers_that_last([*lives, 99], made), size) as executor:
        assert list(executor.map(tasks, ahead)) == [-number for number in range(30)]
    assert sorted(done) == list(range(30))
    assert all(worker.closed for worker in made)


def test_tasks_are_drawn_only_a_little_ahead_of_a_slow_one():
    numbers = count()
    with Executor(lambda: Frail(99), 2) as executor:
        list(islice(executor.map((calling(time.sleep, 0.2 * (number == 0)) for number in numbers), 3), 1))
    assert next(numbers) == 6


def test_a_task_that_takes_every_worker_with_it_stops_the_work():
    with Executor(lambda: Frail(0), 1) as executor, pytest.raises(ConnectionError, match=f"{MOST_LOSSES} .* node died"):
        list(executor.map([calling(int)], 1))


@pytest.mark.parametrize("length", [0, 1, BLOCK, 2 * BLOCK + 1])
def test_a_packed_list_gives_back_what_it_was_given(length):
    rows = [{"path": f"episodes/{number}", "score": number / 3} for number in range(length)]
    packed = CompressedList(rows)
    assert (len(packed), list(packed), list(packed)) == (length, rows, rows)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"executor": "rey"}, "--executor 'rey' is not known. Did you mean 'ray'"),
        ({"ray_address": "head:6379"}, "--ray-address 'head:6379' needs --executor ray"),
        ({"ship": "."}, r"--ship '\.' needs --executor ray"),
        ({"executor": "ray", "backend": "carla"}, "--executor 'ray' does not go with --backend carla"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        stress(**flags)


def test_a_python_without_ray_is_told_which_have_it(monkeypatch):
    monkeypatch.setattr(options, "sys", SimpleNamespace(platform="linux", version_info=(3, 10, 9)))
    monkeypatch.setattr(options, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"Ray needs Python 3\.11 to 3\.14"):
        stress(executor="ray")


@pytest.mark.parametrize(
    ("scenarios", "flags", "message"),
    [
        ((), {"search": "evolv"}, "Did you mean 'evolve'"),
        ((), {"search": "random", "repeats": 2}, "--repeats 2 does not go with --search"),
        ((), {"search": "random", "deliberate": "2"}, "--deliberate '2' goes only with whole routes"),
        (["merge"], {"search": "director"}, "--search 'director' does not go with a scenario"),
        (["merge"], {"routes": 2}, "--routes 2 does not go with a scenario"),
        (["merge"], {"traffic": ["normal", "drunk"]}, "--traffic 'drunk' is one too many"),
    ],
)
def test_a_flag_of_another_mode_is_refused(scenarios, flags, message):
    with pytest.raises(InputError, match=message):
        stress(*scenarios, **flags)


def test_without_the_extra_one_line_names_the_command(monkeypatch):
    monkeypatch.setattr("hdsim.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"^--executor ray needs the extra hdsim\[ray\]\. Run: pip install .*$"):
        stress(executor="ray")
