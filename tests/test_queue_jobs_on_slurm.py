"""What a job of the queue gets in Slurm: its tasks, files and signals; and what is kept of it."""

import getpass
import os
import sys

import pytest

from harness.cluster import nodeset, pool
from harness.scenes import FIRST, UNTIL_FINISHED
from harness.wait import wait_for

RANKS = 'srun sh -c "echo \\$SLURM_PROCID of \\$SLURM_NTASKS on \\$SLURM_NNODES"'


@pytest.mark.newer_slurm
def test_srun_has_the_ranks_that_it_has_under_sbatch(gate):
    gate.start_on({f"n{i}": "CPUs=4" for i in (1, 2, 3)})
    script = f"{RANKS}; echo each has ${{SLURM_CPUS_PER_TASK:-1}}"
    for options, ranks, cpus in [("-N2 -n4", 4, 2), ("-n3", 3, 3), ("-N2 -n3 -c2", 3, 4),
                                 ("-N3 -n4", 4, 2), ("-N2 -c3", 2, 3), ("-n6", 6, 3),
                                 ("-n3 -c3", 3, 3), ("-N3 -n2", 2, 1)]:
        theirs = gate.slurm.submit(*options.split(), "-o", "theirs", script=script)
        gate.slurm.wait_for_job(theirs, "COMPLETED")
        ours = gate.submit(*options.split(), "--wrap", script)
        assert gate.wait(ours) == 0, gate.output(ours)
        said = sorted(gate.output(ours).splitlines())
        assert said == sorted((gate.folder / "theirs").read_text().splitlines()), options
        assert (len(said) - 1, gate.job(ours)["needs"]["cpus"]) == (ranks, cpus), options
    assert "13 CPUs" in gate.refusal("-n13")


def test_a_task_has_whole_cores(gate):
    gate.start_on({"n1": "CPUs=8 ThreadsPerCore=2"})
    job = gate.submit("-n2", "-c2", "--wrap", "srun true && echo $SLURM_NTASKS $SLURM_CPUS_ON_NODE")
    assert (gate.wait(job), gate.output(job)) == (0, "2 8\n")


@pytest.mark.newer_slurm
def test_files_are_made_shared_and_kept_as_they_are_locally(gate):
    gate.start_on({"n1": "CPUs=2", "n2": "CPUs=2"})
    folder = gate.folder
    for name in "all.log", "kept.log", "back\\slash":
        (folder / name).write_text("old\n")
        os.utime(folder / name, (1e9, 1e9))
    (folder / "in-1").write_text("given\n")
    task = ["--wrap", "echo $FRESHET_TASK_ID"]
    both = ["--wrap", "cat; echo wrong >&2"]
    gate.submit("--array", "1-6", "-o", "all.log", *task)
    nested = gate.submit("--array", "1-2", "-o", "my logs/%A/%a.out", *task)
    gate.submit("--array", "7", "-o", "kept.log", "--open-mode", "append", *task)
    gate.submit("--array", "1", "-o", "out", "-e", "errors/%%", "-i", "in-%a", *both)
    gate.submit("-o", "quiet", "-e", "back\\slash", *both)

    assert gate.wait() == 0
    assert sorted((folder / "all.log").read_text().split()) == list("123456")
    for name, text in {f"my logs/{nested}/2.out": "2\n", "kept.log": "old\n7\n", "out": "given\n",
                       "errors/%": "wrong\n", "quiet": "", "back\\slash": "wrong\n"}.items():
        assert (folder / name).read_text() == text, name
    starved = gate.submit("-i", "absent", "true")
    assert gate.wait(starved) == 126 and "absent: No such file" in gate.output(starved)

    (gate.slurm.bin_dir / "sbatch").unlink()
    waiting = gate.submit("-o", "later/out", "true")
    wait_for(lambda: "cannot run sbatch" in str(gate.json("status")["warnings"]))
    gate.slurm.unwrap("sbatch")
    assert gate.wait(waiting) == 0


def test_each_task_gets_its_line(gate):
    gate.start_on({"n1": "CPUs=2"})
    (gate.folder / "lines").write_text("a b\n$(c)\n")
    job = gate.submit("--each-line", "lines", "--", "echo", "<{}>")
    assert gate.wait(job) == 0
    assert [gate.output(f"{job}_{task}") for task in (1, 2)] == ["<a b>\n", "<$(c)>\n"]


def test_every_run_adds_to_the_log_and_counts(gate):
    gate.start_on({"n1": "CPUs=2", "n2": "CPUs=2"})
    job = gate.submit("--wrap", f"echo $FRESHET_ATTEMPT $SLURMD_NODENAME; {UNTIL_FINISHED}")
    gate.wait_for_state(job, "running")
    gate.read(f"freshet-{job}.out")
    gate.slurm.update("NodeName=n1", "State=DOWN", "Reason=broken")
    wait_for(lambda: "n2" in gate.output(job))
    (gate.folder / "finish").touch()

    assert gate.wait(job) == 0
    assert [line for line in gate.output(job).splitlines() if line[0].isdigit()] == ["1 n1", "2 n2"]
    ended = gate.job(job)
    assert (ended["attempts"], ended["cpu_seconds"], ended["max_rss_mib"]) == (2, None, None)
    gate.state_dir = gate.cluster.state_dir
    [[count, held_ms]] = gate.sql("SELECT count(*), sum(ended_ms - started_ms) FROM runs")
    assert count == 2 and gate.json("cost", "--by=user", "--since=1d")["core_hours"] == \
        pytest.approx(held_ms / 3_600_000, abs=1e-6)


def test_a_run_that_nobody_saw_keeps_its_output(gate):
    gate.start_on({"n1": "CPUs=2"})
    gate.slurm.wrap("sbatch", 'set -- --hold "$@"')
    job = gate.submit("--wrap", f"echo began; {UNTIL_FINISHED}")
    gate.wait_for_cause(job, "held")
    number = gate.job(job)["slurm_job"]
    gate.slurm.unwrap("sbatch")
    gate.cluster.stop_daemon()
    gate.slurm.run("scontrol", "release", number)
    gate.read(f"freshet-{job}.out")
    gate.slurm.run("scontrol", "requeue", number)
    gate.slurm.wait_for_job(int(number), "PENDING")
    (gate.folder / "finish").touch()
    gate.cluster.start_daemon()
    assert (gate.wait(job), gate.output(job).split().count("began")) == (0, 2)


def test_a_warning_reaches_the_job(gate):
    gate.start_on({"n1": "CPUs=4"})
    trap = f"trap 'echo warned; exit 0' USR1; {UNTIL_FINISHED}"
    warning = ["--time", "10m", "--signal", "USR1@595"]
    alone = gate.submit(*warning, "--wrap", trap)
    ranks = gate.submit(*warning, "-n2", "--", "srun", "sh", "-c", trap)
    assert gate.wait(alone, ranks) == 0
    assert [gate.output(job).split().count("warned") for job in (alone, ranks)] == [1, 2]


def test_waiting_jobs_have_places_and_reasons(gate):
    gate.start_on({"n1": "CPUs=2"}, depth=2, node_wait={"for": "0s"})
    gate.wait_for_state(gate.submit("--cpus", 2, "--wrap", UNTIL_FINISHED), "running")
    gate.submit("--array", "1-2", "true")
    gate.submit("--priority", 1, "true")
    assert [(job["place"], job["reason"]["cause"]) for job in gate.jobs("-s", "pending")] == [
        (2, "resources"), (3, "priority"), (1, "resources")]


@pytest.mark.newer_slurm
def test_what_a_job_used_comes_from_accounting(gate, accounting):
    accounting.start()
    gate.start_on({"n1": "CPUs=2"}, slurm_conf=accounting.slurm_conf.replace(
        "AccountingStorageEnforce=limits,qos", "JobAcctGatherType=jobacct_gather/linux\n"
        "JobAcctGatherFrequency=1"))
    accounting.wait_for_controller()
    job = gate.submit("--", sys.executable, "-c", "import os, time\nheld = b'x' * (80 << 20)\n"
                      "while time.process_time() < 1: pass\n"
                      "while not os.path.exists('finish'): time.sleep(0.1)\n")
    number = gate.wait_for_state(job, "running")["slurm_job"]

    def is_measured():
        cpu, rss = gate.slurm.run("sstat", "-nP", "--noconvert", "-j", f"{number}.batch",
                                  "-o", "AveCPU,MaxRSS").partition("|")[::2]
        return cpu.strip("0:.") and int(rss) > 80 << 20

    wait_for(is_measured)
    (gate.folder / "finish").touch()
    assert gate.wait(job) == 0
    ended = gate.job(job)
    assert 0.9 < ended["cpu_seconds"] < 30 and 80 <= ended["max_rss_mib"] < 200
    assert [row["key"] for row in gate.json("cost", "--by=user")["rows"]] == [getpass.getuser()]

    gate.slurm.wrap("sacct", "exec sleep 600")
    unknown = gate.submit("true")
    assert (gate.wait(unknown), gate.job(unknown)["cpu_seconds"]) == (0, None)


def test_jobs_on_instances_with_no_price_count_their_hours_once(cluster, gate):
    cluster.slurm.fake_gpus({"NodeName=a-1": 4})
    cluster.start({"a": nodeset("a-1", pool(FIRST), cpus=8, gpus=4)}, slurm_conf="GresTypes=gpu",
                  queue={"run_on": "slurm"})
    theirs = cluster.slurm.submit("--gres=gpu:1", "-c4", script=UNTIL_FINISHED)
    cluster.slurm.wait_for_job(theirs, "RUNNING")
    ours = gate.wait_for_state(gate.submit("--gpus=2", "--cpus=2", "--wrap", UNTIL_FINISHED),
                               "running")["slurm_job"]

    def last_seconds():
        rows = cluster.json("cost", "--by=job", "--since=3s", "--until=1s")["rows"]
        return {row["key"]: [round(row[key] * 1800, 2) for key in ("gpu_hours", "core_hours")]
                for row in rows}

    wait_for(lambda: last_seconds() == {str(theirs): [1, 4], ours: [2, 2]})
    assert "GPU-HOURS" in cluster.freshet("cost", "--by=user").stdout


def test_a_retry_and_a_rerun_add_to_the_log(gate):
    gate.start_on({"n1": "CPUs=2"})
    job = gate.submit("--retries", 1, "--wrap", "echo $FRESHET_ATTEMPT; exit 3")
    assert gate.wait(job) == 3
    gate.freshet("rerun", job)
    assert (gate.wait(job), gate.output(job).split()) == (3, list("1234"))
    assert gate.job(job)["attempts"] == 4


def test_a_limit_can_be_changed_until_the_job_runs_and_a_signal_sent_after(gate):
    gate.start_on({"n1": "CPUs=2"})
    inner = f"trap 'echo inner' USR1; echo ready; {UNTIL_FINISHED}"
    job = gate.submit("--hold", "--time", "10m", "--", "sh", "-c",
                      "trap : USR1; sh -c \"$0\"; true", inner)
    gate.freshet("update", "--time", "2h", job)
    gate.freshet("release", job)
    number = gate.wait_for_state(job, "running")["slurm_job"]
    assert "TimeLimit=02:00:00" in gate.slurm.run("scontrol", "show", "job", number)
    assert "run_on: slurm" in gate.freshet("update", "--time", "1h", job, check=False).stderr
    gate.read(f"freshet-{job}.out")
    gate.freshet("cancel", "--signal", "USR1", job)
    wait_for(lambda: "inner" in gate.output(job))
    (gate.folder / "finish").touch()
    assert (gate.wait(job), gate.job(job)["attempts"]) == (0, 1)
