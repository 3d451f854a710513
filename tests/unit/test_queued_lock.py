import math
from concurrent.futures import ThreadPoolExecutor

from muxcore.system.locks import is_locked
from muxcore.testing import wait_until
from muxcore.toolkit import queued_lock


def test_waiters_are_served_in_order_and_a_dead_one_is_passed_over(tmp_path):
    path, served = tmp_path / "lock", []
    (tmp_path / "lock.0").touch()

    def wait_for_turn(number):
        with queued_lock(path, math.inf):
            served.append(number)

    def queued():
        return sum(map(is_locked, tmp_path.glob("lock.*")))

    with ThreadPoolExecutor(8) as pool, queued_lock(path, math.inf):
        for number in range(8):
            pool.submit(wait_for_turn, number)
            wait_until(lambda n=number: queued() == n + 2, "it to join the queue")
    assert served == list(range(8))
    assert list(tmp_path.iterdir()) == [path]
