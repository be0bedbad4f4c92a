"""Which job goes next: behind one with no time limit, by priority, and by recent use."""

from datetime import datetime

import pytest

from test_queue_users import ANN, BOB, be, share


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_a_short_job_passes_one_that_waits_for_a_job_with_no_limit(queue, policy):
    queue.rehearse(policy=policy)
    endless = queue.hold("--gpus", 1)
    large = queue.submit("--gpus", 2, "--time", "1h", "true")
    unlimited = queue.submit("--gpus", 1, "true")
    assert queue.wait(queue.submit("--gpus", 1, "--time", "10m", "true")) == 0

    why = queue.json("why", large)
    assert why["blocked_by"] == endless and "f1 has no time limit" in why["summary"]
    why = queue.json("why", unlimited)
    assert why["blocked_by"] == large
    assert "kept for f2, which waits for f1" in why["summary"] and "--time" in why["summary"]


def places(queue, *jobs):
    return [queue.json("why", job)["place"] for job in jobs]


def test_a_priority_is_among_ones_own_jobs_and_outlasts_a_crash(queue):
    if not share(queue):
        return
    queue.hold("--exclusive", **be(BOB))
    jobs = [queue.submit("true", **be(ANN)), queue.submit("true", **be(BOB)),
            queue.submit("--priority", 9, "true", **be(ANN))]
    assert places(queue, *jobs) == [3, 2, 1]
    queue.crash()
    queue.start_daemon()
    assert places(queue, *jobs) == [3, 2, 1]


@pytest.mark.parametrize("settings, expected", [({}, [1, 2]), ({"half_life": "1d"}, [2, 1])])
def test_fair_order_can_weigh_recent_use(queue, settings, expected):
    if not share(queue, order="fair", **settings):
        return
    assert queue.wait(queue.submit("--gpus", 1, "sleep", "0.1", **be(ANN)), **be(ANN)) == 0
    queue.hold("--exclusive", **be(BOB + 1))
    jobs = [queue.submit("true", **be(ANN)), queue.submit("true", **be(BOB))]
    # A new daemon does not know whose turn it was last.
    queue.crash()
    queue.start_daemon()
    assert places(queue, *jobs) == expected


def test_recent_use_counts_all_the_cores_of_an_exclusive_job(queue):
    queue.rehearse(cores=4, order="fair", half_life="1d")
    queue.submit("--wait", "--exclusive", "--gpus", 1, "sleep", "0.1")
    [(cores, gpus)] = queue.sql("SELECT core_millis, gpu_millis FROM recent_use")
    assert round(cores / gpus) == 4


def hours_until(queue, *jobs):
    """Their promised starts, counted from the start of f1."""
    def read(time):
        return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()

    began = read(queue.job("f1")["started"])
    return [round((read(queue.json("why", job)["expected_start"]) - began) / 3600) for job in jobs]


def whole_machine(queue, *words, time="2h", **options):
    return queue.hold("--exclusive", "--time", time, *words, **options)


def test_a_changed_job_keeps_its_turn_among_the_promises(queue):
    queue.rehearse(policy="conservative")
    _, *jobs = [whole_machine(queue) for _ in range(4)]
    queue.freshet("update", "--time", "1h", "f2")
    assert hours_until(queue, *jobs) == [2, 3, 5]
    queue.freshet("update", "--priority", -1, "f2")
    assert hours_until(queue, *jobs) == [6, 2, 4]


def test_a_users_priority_swaps_their_own_promises(queue):
    if not share(queue, policy="conservative"):
        return
    _, *jobs = [whole_machine(queue, **be(user)) for user in (BOB, ANN, BOB, ANN, BOB)]
    queue.freshet("update", "--priority", 9, "f4", **be(ANN))
    assert hours_until(queue, *jobs) == [6, 4, 2, 8]
    queue.crash()
    queue.start_daemon()
    assert hours_until(queue, *jobs) == [6, 4, 2, 8]


def test_a_restart_takes_no_promise_away_for_an_old_priority(queue):
    queue.rehearse(policy="conservative")
    whole_machine(queue)
    jobs = [whole_machine(queue, "--hold"), whole_machine(queue),
            whole_machine(queue, "--priority", 1)]
    queue.freshet("release", "f2")
    assert hours_until(queue, *jobs) == [6, 4, 2]
    queue.crash()
    assert hours_until(queue, *jobs) == [6, 4, 2]


def test_promises_that_only_move_up_are_not_stored_again_and_outlast_a_crash(queue):
    queue.rehearse(policy="conservative")
    whole_machine(queue)
    late = whole_machine(queue, "--hold", time="3h")
    first, *jobs = [whole_machine(queue, time=time) for time in ("5h", "4h", "1h")]
    queue.freshet("release", late)
    stored = "SELECT id, promise FROM tasks WHERE promise NOT NULL AND id != 3"
    before = queue.sql(stored)
    queue.freshet("cancel", first)
    assert hours_until(queue, late, *jobs) == [7, 2, 6] and queue.sql(stored) == before
    queue.crash()
    assert hours_until(queue, late, *jobs) == [7, 2, 6]
    queue.freshet("shutdown")
    # As release 0.1.0 stored them.
    queue.sql("UPDATE tasks SET promise = replace(promise, 'sequence', 'start_ms')")
    assert hours_until(queue, late, *jobs) == [7, 2, 6]


def test_more_time_for_a_running_job_moves_the_promises_behind_it(queue):
    queue.rehearse(policy="conservative")
    queue.hold("--gpus", 1, "--time", "1h")
    large = queue.hold("--gpus", 2, "--time", "1h")
    long, endless = queue.hold("--gpus", 1, "--time", "20h"), queue.hold("--gpus", 2)
    queue.freshet("update", "--time", "10h", "f1")
    assert hours_until(queue, large, long, endless) == [10, 11, 31]


def test_no_limit_for_a_running_job_lets_no_other_without_one_pass(queue):
    queue.rehearse(policy="conservative")
    queue.hold("--gpus", 1, "--time", "1h")
    large, endless = queue.hold("--gpus", 2, "--time", "1h"), queue.hold("--gpus", 1)
    queue.freshet("update", "--time", "unlimited", "f1")
    assert queue.json("why", large)["expected_start"] is None
    assert queue.json("why", endless)["blocked_by"] == large
