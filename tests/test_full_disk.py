"""A full disk refuses new work, disturbs none that runs, and needs nothing but room to recover."""

from harness.scenes import finish, run_on, start
from harness.small_disk import SmallDisk
from harness.wait import wait_for

FULL = "disk is full"


def test_nothing_is_launched_until_there_is_room(cluster):
    with SmallDisk(cluster.state_dir) as disk:
        slurm, ec2 = start(cluster)
        first = run_on(cluster, "a-1")
        disk.fill()
        second = slurm.submit("--nodelist=a-2")
        wait_for(lambda: FULL in cluster.daemon_log())
        slurm.wait_for_job(second, "CONFIGURING")
        assert any(FULL in warning for warning in cluster.json("status")["warnings"])
        assert FULL in cluster.json("why", second)["summary"]
        refused = cluster.freshet("retry", check=False)
        assert refused.returncode == 1 and FULL in refused.stderr
        assert len(ec2.instances) == 1

        disk.make_room()
        assert finish(cluster, first, second) == [0, 0]
        assert len(ec2.instances) == 2 and cluster.events("storage")
        assert cluster.json("status")["warnings"] == []


def test_the_queue_refuses_jobs_and_loses_none(queue):
    queue.rehearse(gpus=2)
    with SmallDisk(queue.state_dir) as disk:
        running = queue.hold("--gpus=2")
        waiting = queue.submit("--gpus=2", "--", "sh", "-c", "echo once >>ran")
        wait_for(lambda: queue.states(running) == ["running"])
        wait_for(lambda: (queue.folder / f"freshet-{running}.out").exists())
        disk.fill()
        refused = queue.freshet("submit", "touch", "refused", check=False)
        assert (refused.returncode, refused.stdout) == (1, "") and FULL in refused.stderr
        assert any(FULL in warning for warning in queue.json("status")["warnings"])
        queue.let_go()

        disk.make_room()
        assert queue.wait(running, waiting) == 0
        assert queue.read("ran") == "once\n" and not (queue.folder / "refused").exists()
        queue.freshet("shutdown")
