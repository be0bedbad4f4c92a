"""The signals that Slurm itself takes a meaning from."""

from harness.scenes import UNTIL_FINISHED
from harness.wait import wait_for


def test_a_job_that_is_sent_kill_has_failed_and_is_retried(gate):
    gate.start_on({"n1": "CPUs=2"})
    job = gate.submit("--retries", 1, "--wrap", f"echo >up-$FRESHET_ATTEMPT; {UNTIL_FINISHED}")
    for attempt in 1, 2:
        gate.read(f"up-{attempt}")
        gate.wait_for_state(job, "running")
        gate.freshet("cancel", "--signal", "KILL", job)
        wait_for(lambda: (now := gate.job(job))["ended"] or now["attempts"] > attempt)
        assert gate.job(job)["state"] != "cancelled"
    assert (gate.wait(job), gate.job(job)["attempts"]) == (137, 2)


def test_a_stopped_job_can_be_told_to_go_on(gate):
    gate.start_on({"n1": "CPUs=2"})
    job = gate.submit("--wrap", f"echo >up; {UNTIL_FINISHED}")
    number = gate.wait_for_state(job, "running")["slurm_job"]
    gate.read("up")
    gate.freshet("cancel", "--signal", "STOP", job)
    gate.slurm.wait_for_job(int(number), "STOPPED")
    gate.freshet("cancel", "--signal", "CONT", job)
    (gate.folder / "finish").touch()
    assert (gate.wait(job), gate.job(job)["attempts"]) == (0, 1)
