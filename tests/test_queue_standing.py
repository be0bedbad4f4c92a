"""Held jobs in `freshet jobs`."""

import re

from test_queue_listing import lines, sent


def test_tasks_are_folded_only_with_those_that_wait_alike(queue):
    queue.rehearse()
    queue.hold("--gpus", 2)
    queue.hold("--gpus", 2, "--array", "1-8")
    queue.freshet("hold", "f2_1", "f2_5")
    queue.freshet("update", "--priority", 3, "f2_7-8")

    _, _, held, plain, urgent = lines(queue)
    assert re.match(r"f2_\[1,5\] .* 2 pending +- +- .* is held", held)
    assert re.match(r"f2_\[2-4,6\] .* 4 pending +- +3 .* waits for 2 GPUs$", plain)
    assert re.match(r"f2_\[7-8\] .* 2 pending +- +1 .* waits for 2 GPUs, priority 3$", urgent)
    assert [line.split()[0] for line in lines(queue, "f2", LINES=24)[1:]] == [
        f"f2_{task}" for task in range(1, 9)]
    assert [job["id"] for job in queue.jobs("-s", "held,running")] == ["f1", "f2_1", "f2_5"]
    assert sent(queue, states=["held"]) == ["f2_1", "f2_5"]
    assert len(queue.jobs("-s", "held,pending")) == 8
