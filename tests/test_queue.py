"""The local queue, through its commands."""

import json
import os
import signal
import time
from datetime import datetime

import pytest

from harness.processes import is_alive
from harness.queue import HELD
from harness.socket_client import Connection, ask
from harness.wait import wait_for

GPUS = 'echo "${CUDA_VISIBLE_DEVICES-unset}/${ROCR_VISIBLE_DEVICES-unset}"'


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_it_needs_no_setup(queue):
    assert queue.freshet("status", check=False).returncode == 1
    assert queue.freshet("submit", "--", "echo", "hello").stdout == "f1\n"
    assert queue.wait("f1") == 0
    job = queue.job("f1")
    assert (job["name"], job["state"], job["exit_code"]) == ("echo", "completed", 0)
    assert job["output"] == str(queue.folder / "freshet-f1.out")
    assert time.time() - 600 < seconds(job["submitted"]) <= seconds(job["started"]) \
        <= seconds(job["ended"])
    assert queue.freshet("logs", "f1").stdout == queue.read("freshet-f1.out") == "hello\n"
    assert queue.json("logs", "f1") == {"id": "f1", "text": "hello\n"}
    assert queue.freshet("jobs").stdout.splitlines()[1].split()[2:4] == ["completed", "0"]
    assert "memory is not enforced" in queue.freshet("status").stdout
    daemon = queue.daemon_pid()
    assert queue.json("shutdown") == {"stopped": True, "running": 0, "pending": 0}
    wait_for(lambda: not is_alive(daemon))
    assert queue.json("shutdown") == {"stopped": False}
    assert queue.json("submit", "true") == {"id": "f2"}


def test_many_first_submits_start_one_daemon(queue):
    submits = [queue.begin("submit", "true") for _ in range(12)]
    assert {submit.communicate()[0] for submit in submits} == {f"f{n}\n" for n in range(1, 13)}
    assert queue.wait() == 0
    log = (queue.state_dir / "freshetd.log").read_text()
    assert log.count("started with") == 1 and "already running" not in log


def test_a_daemon_that_cannot_start_says_why(queue):
    queue.configure(ranks=[{"topology": "missing.xml"}])
    done = queue.freshet("submit", "true", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "missing.xml" in done.stderr


@pytest.mark.parametrize("top, section", [({"slurm": {"conf": "slurm.conf"}}, {}),
                                          ({"user": "nobody"}, {"multi_user": True})])
def test_an_administrators_daemon_does_not_start_itself(queue, top, section):
    queue.configure({**top, "state_dir": "state"}, depth=5, **section)
    assert "not running" in queue.freshet("submit", "true", check=False).stderr
    assert queue.json("why", "f1")["cause"] == "daemon-down"
    assert not (queue.folder / "state").exists()


def test_a_job_gets_what_was_typed_in_its_submitters_surroundings(queue):
    words = ["two words", "", "$HOME", "--", "--json", "-t", b"\xff\n"]
    assert os.fsencode(queue.output_of("printf", "%s|", *words)) == \
        b"two words||$HOME|--|--json|-t|\xff\n|"
    place = queue.folder / os.fsdecode(b"odd \xfe")
    place.mkdir()
    script = 'pwd; umask; echo "$OWN,$FRESHET_JOB_ID,${FRESHET_TASK_ID-none}" >&2'
    assert queue.output_of("-D", place, "--wrap", script,
                           env={"OWN": "a=b", "FRESHET_TASK_ID": "9"},
                           prefix=["sh", "-c", 'umask 27; exec "$@"', "sh"]) == \
        f"{place}\n0027\na=b,f2,none\n"


def test_only_a_job_that_asks_for_cores_is_bound(queue):
    cores = queue.json("resources")["nodes"][0]["cpus"]
    everything = len(os.sched_getaffinity(0))
    env = {"OMP_NUM_THREADS": ""}
    assert int(queue.output_of("nproc", env=env)) == everything
    bound = int(queue.output_of("--cpus", 1, "nproc", env=env))
    assert bound < everything or cores == 1


@pytest.mark.parametrize("words, status, state, said", [
    (["--wrap", "exit 7"], 7, "failed", "exit code 7"),
    (["--wrap", "kill -USR1 $$"], 128 + signal.SIGUSR1, "failed", "signal"),
    (["no-such-program"], 127, "failed", "no-such-program"),
    (["-o", "held/out", "true"], 126, "failed", "held/out"),
    (["--time", "100ms", "--", *HELD], 124, "timeout", "time"),
])
def test_wait_exits_as_the_job_did(queue, words, status, state, said):
    done = queue.freshet("submit", "--wait", *words, check=False)
    assert (done.returncode, done.stdout) == (status, "f1\n") and said in done.stderr
    assert (queue.wait("f1"), queue.states()) == (status, [state])
    assert queue.wait("f1", queue.submit("true")) == 1


def test_wait_with_no_job_is_for_those_not_yet_ended(queue):
    queue.rehearse()
    queue.freshet("submit", "--wait", "false", check=False)
    assert queue.wait() == 0
    queue.hold()
    queue.submit("--", *HELD, "3")
    with Connection(queue.state_dir) as waiter:
        chosen = waiter.send({"request": "wait"}).line()["item"]
        assert (chosen["first"], chosen["last"]) == (2, 3)
        queue.submit("false")
        queue.let_go()
        assert waiter.answer() == {"result": {"count": 2, "unsuccessful": 1, "example": "f3"}}


def test_wait_with_no_job_tells_once_of_a_job_that_failed_before_it(queue):
    queue.freshet("cancel", queue.hold())
    queue.submit("false")
    queue.submit("true")
    wait_for(lambda: queue.states() == ["cancelled", "failed", "completed"])
    queue.freshet("shutdown")
    done = queue.freshet("wait", check=False)
    assert done.returncode == 1 and "1 of 2 jobs" in done.stderr and "why f2" in done.stderr
    assert queue.wait() == 0


def test_four_ranks_of_32_cores_and_4_gpus(queue):
    queue.rehearse(ranks=4, cores=32, gpus=4)
    four = [queue.hold("--gpus", 4, "--time", f"{hours}h") for hours in (2, 1, 3, 4)]
    fifth, sixth = queue.hold("--gpus", 4, "--time", "5h"), queue.hold("--gpus", 4)
    shares = [job["allocation"][0] for job in queue.jobs(*four)]
    assert {share["rank"] for share in shares} == {0, 1, 2, 3}
    assert all(share["gpus"] == [0, 1, 2, 3] for share in shares)
    for place, job, frees in (1, fifth, four[1]), (2, sixth, four[0]):
        why, ahead = queue.json("why", job), queue.job(frees)
        assert (why["cause"], why["place"], why["waiting_helps"]) == ("resources", place, True)
        assert seconds(why["expected_start"]) == pytest.approx(
            seconds(ahead["started"]) + ahead["needs"]["time_s"], abs=2)
    text = queue.freshet("why", fifth).stdout
    assert "Job f5 waits for 4 GPUs" in text and "Place in line:  1" in text

    spare = [queue.hold("--cpus", 31) for _ in range(4)]
    assert queue.states(fifth, *spare) == ["pending"] + ["running"] * 4
    status = queue.json("status")
    assert status["queue"] | {"devices": None} == {
        "pending": 2, "running": 8, "nodes": 4, "cpus": 128, "cpus_in_use": 128, "gpus": 16,
        "gpus_in_use": 16, "drained": False, "drained_since": None, "devices": None}
    assert sorted(gpu["job"] for gpu in status["queue"]["devices"]) == sorted(four * 4)
    text = queue.freshet("status").stdout
    assert "16 of 16 GPUs" in text and "A100" in text and "bound" in text

    queue.let_go(four[2])
    wait_for(lambda: queue.states(fifth) == ["running"])
    assert queue.job(fifth)["allocation"][0]["node"] == shares[2]["node"]


def test_a_job_sees_only_its_own_gpus(queue):
    queue.rehearse(gpus=4)
    first = queue.hold("--gres=gpu:a100:1")
    [held] = queue.job(first)["allocation"][0]["gpus"]
    others = ",".join(str(gpu) for gpu in range(4) if gpu != held)
    env = {"CUDA_VISIBLE_DEVICES": "0"}
    assert queue.output_of("-G3", "--wrap", GPUS, env=env) == f"{others}/\n"
    assert queue.output_of("--wrap", GPUS, env=env) == "/\n"


def test_totals_are_spread_over_nodes(queue):
    queue.rehearse(ranks=2, gpus=4)
    assert queue.output_of("-N2", "--gpus", 5, "--wrap", "echo $FRESHET_NODELIST") == "node-[0-1]\n"
    assert [len(share["gpus"]) for share in queue.job("f1")["allocation"]] == [3, 3]


def test_a_declared_host_counts_once_and_its_ranks_take_turns(queue):
    queue.rehearse(ranks=2, gpus=0, inventory=[{"hosts": "node", "cpus": 4, "gpus": 2}])
    jobs = [queue.hold("--gpus", 1) for _ in range(3)]
    assert [[share["rank"] for share in job["allocation"]] for job in queue.jobs(*jobs)] == \
        [[0], [1], []]
    assert queue.json("why", "f3")["expected_start"] is None
    # The daemon answers, with what it read at its start.
    queue.rehearse(ranks=2, gpus=0, inventory=[{"hosts": "node", "cpus": 8, "gpus": 2}])
    assert queue.json("resources")["source"] == "declared"
    os.kill(queue.daemon_pid(), signal.SIGHUP)
    wait_for(lambda: queue.json("resources")["source"] == "discovered")
    assert "disagrees" in queue.freshet("status").stdout
    assert "disagrees" in (queue.state_dir / "freshetd.log").read_text()
    assert queue.json("why", "f3")["cause"] == "too-large"
    queue.let_go()
    assert queue.wait("f1", "f2") == 0


@pytest.mark.parametrize("policy, passes", [
    ("fcfs", []), ("easy", ["short"]), ("conservative", ["short"]), ("first-fit", ["long"])])
def test_policies(queue, policy, passes):
    queue.rehearse(policy=policy)
    queue.hold("--gpus", 1, "--time", "1h")
    queue.hold("--gpus", 2, "--time", "1h")
    queue.hold("--gpus", 1, "--time", "2h", "--name", "long")
    queue.hold("--gpus", 1, "--time", "10m", "--name", "short")
    assert [job["name"] for job in queue.jobs("--state", "running")[1:]] == passes


def test_options_in_both_spellings(queue):
    queue.rehearse(ranks=2, max_time="3d", defaults={"cpus_per_gpu": 2, "mem_per_cpu": "1G"})
    for words, needs in [
        ("", {"cpus": 1, "gpus": 0, "memory_mib": 1024, "time_s": 3 * 86400}),
        ("--gpus 2 --time 1h30m", {"cpus": 4, "gpus": 2, "memory_mib": 4096, "time_s": 5400}),
        ("--gres=gpu -t45 --mem=2G", {"gpus": 1, "memory_mib": 2048, "time_s": 2700}),
        ("-N 2 -c3 -t 1-2:03 --exclusive", {"nodes": 2, "cpus": 3, "time_s": 93780,
                                            "exclusive": True}),
        ("-n2 -c2 --mem-per-cpu 100 -t 2:30", {"cpus": 4, "memory_mib": 400, "time_s": 150}),
        ("--gpus 4 --gpus-per-node a100:2 --parsable -t 1 -t 1:00:01",
         {"nodes": 2, "gpus": 2, "gpu_type": "a100", "time_s": 3601}),
    ]:
        got = queue.job(queue.submit(*words.split(), "true"))["needs"]
        assert {key: got[key] for key in needs} == needs, words
    job = queue.job(queue.submit("-J", "fit", "-o", "%x-%j-100%%.log", "--wrap", "true"))
    assert (job["name"], job["output"]) == ("fit", f"{queue.folder}/fit-f7-100%.log")


def test_bad_requests_are_refused_with_their_cause(queue):
    queue.rehearse(max_time="1h")
    wrong_usage = ["--cpus 0", "--cpus 1.5", "--gpus -1", "--gpus many", "--nodes 0", "--mem 8X",
                   "--mem 0", "--time soon", "--time 0s", "--time 1:2:3:4", "--time 1-",
                   "--array 5-1", "--array 1-3%0", "--array 0-999999999", "--after 12",
                   "--gres mps:1", "--dependency aftercorr:f1", "--output %z", "--wrap true",
                   "--gpus-per-node 1 --gres gpu:2", "--loud"]
    for words in wrong_usage:
        done = queue.freshet("submit", *words.split(), "true", check=False)
        assert (done.returncode, done.stdout) == (2, ""), words
        assert any(word in done.stderr for word in words.split() if word.startswith("--"))
    for words, cause in [("--gpus 3", "any node has is 2"), ("--cpus 5", "any node has is 4"),
                         ("--mem 1T", "any node has is 32G"), ("--scratch 1G", "scratch"),
                         ("--nodes 2", "only 1"), ("--gpus h100:1", "A100"),
                         ("--gpu-type a100", "--gpus"), ("--time 2h", "max_time"),
                         ("--time unlimited", "max_time"), ("--after f9", "no job f9"),
                         ("-p gpu", "--partition is for Slurm")]:
        done = queue.freshet("submit", "--json", *words.split(), "true", check=False)
        assert done.returncode == 1 and cause in json.loads(done.stdout)["error"]["message"], words
    for command in "jobs", "wait", "logs", "cancel":
        assert "no job f1" in queue.freshet(command, "f1", check=False).stderr
        assert queue.freshet(command, "812", check=False).returncode == 2
    assert queue.freshet("submit", check=False).returncode == 2
    assert queue.json("why", "f1")["found"] is False
    assert queue.jobs() == []


def test_malformed_requests_change_nothing(queue):
    queue.jobs()
    good = {"request": "submit", "arguments": "dHJ1ZQA=", "environment": "", "umask": 0,
            "texts": "LwAvZGV2L251bGwAeAA="}
    for change in [{"arguments": ""}, {"arguments": "dHJ1ZQ=="}, {"environment": 1},
                   {"texts": "LwA="}, {"array": ""}, {"after": "x"}, {"wishes": []},
                   {"wishes": {"cpus": -1}}, {"wishes": {"memory_mib": 2 ** 62}},
                   {"request": "cancel", "jobs": 1}, {"request": "why-queued"}]:
        assert ask(queue.state_dir, good | change)["error"]["code"] == "invalid", change
    assert ask(queue.state_dir, good) == {"result": {"id": "f1"}}


def test_arrays(queue):
    queue.rehearse()
    queue.hold("--array", "1,4-10:3%2")
    assert [(job["id"], job["state"]) for job in queue.jobs()] == [
        ("f1_1", "running"), ("f1_4", "running"), ("f1_7", "pending"), ("f1_10", "pending")]
    assert "at most 2" in queue.json("why", "f1_7")["summary"]
    queue.freshet("cancel", "f1_7")
    queue.let_go("f1_4")
    assert queue.wait("f1_4") == 0
    assert queue.states() == ["running", "completed", "cancelled", "running"]
    queue.let_go()
    assert (queue.wait("f1"), queue.wait("f1_7"), queue.wait("f1_10")) == (1, 125, 0)
    assert queue.output_of("-a", "0-2", "-o", "%A.%2a", "--wrap", "echo $FRESHET_TASK_ID") == \
        "0\n1\n2\n"
    assert queue.read("f2.01") == "1\n"


def test_why_tells_an_ended_array_by_a_task_that_failed(queue):
    first = queue.hold()
    array = queue.submit("--after", first, "-a", "0-3", "--wrap", "test $FRESHET_TASK_ID != 2")
    queue.freshet("cancel", f"{array}_1")
    queue.let_go()
    assert queue.wait(array) == 1
    assert queue.freshet("why", array).stdout == "Job f2_2 has failed with exit code 1.\n"
    queue.submit("--wait", "-a", "0-1", "true")
    assert queue.freshet("why", "f3").stdout == "Job f3 has completed.\n"


def test_dependencies(queue):
    queue.rehearse()
    good, bad = queue.hold("--array", "0-1"), queue.submit("--", *HELD, "1")
    after_task = queue.submit("--after", f"{good}_0", "true")
    after_all = queue.submit(f"--dependency=afterok:{good}:{after_task}", "true")
    doomed = queue.submit("--after", f"{good},{bad}", "touch", "ran")
    doomed_too = queue.submit("--after", doomed, "touch", "ran")
    assert queue.json("why", after_all)["cause"] == "dependency"
    queue.let_go(f"{good}_0", bad)
    assert (queue.wait(after_task), queue.wait(doomed_too)) == (0, 125)
    assert bad in queue.job(doomed)["detail"] and queue.states(after_all) == ["pending"]
    queue.let_go()
    assert queue.wait(after_all) == 0
    assert queue.wait(queue.submit("--after", good, "true")) == 0
    assert queue.wait(queue.submit("--after", bad, "touch", "ran")) == 125
    assert not (queue.folder / "ran").exists()


def test_a_cancelled_jobs_gpu_is_reused_only_when_its_last_process_is_gone(queue):
    queue.rehearse()
    lingers = "trap 'echo term >term' TERM; echo $$ >child; while [ -e held ]; do sleep 0.05; done"
    queue.submit("--gpus", 2, "--", "sh", "-c", 'setsid sh -c "$0" & wait', lingers)
    queue.submit("--gpus", 2, "--wrap", '! kill -0 "$(cat child)"')
    queue.read("child")
    queue.freshet("cancel", "f1")
    queue.read("term")
    queue.let_go()
    assert (queue.wait("f1"), queue.wait("f2")) == (125, 0)


def test_logs_follows_a_job_from_before_its_start_to_its_end(queue):
    queue.rehearse()
    first = queue.hold()
    job = queue.submit("--after", first, "--", "sh", "-c", 'echo one; "$@"; echo two', "sh", *HELD)
    assert "not started" in queue.freshet("logs", job).stderr
    follower = queue.begin("logs", "-f", job)
    queue.let_go(first)
    assert follower.stdout.readline() == "one\n"
    queue.let_go()
    assert follower.communicate() == ("two\n", "") and follower.returncode == 0


def test_a_name_cannot_act_on_a_terminal(queue):
    queue.submit("--name", "a\x1b[2J\nb", "true")
    assert "\x1b" not in queue.freshet("jobs").stdout + queue.freshet("jobs", "--json").stdout
    assert queue.job("f1")["name"] == "a\x1b[2J\nb"


def test_a_daemon_that_has_other_settings_than_the_file_is_pointed_out(queue):
    def warnings():
        return [queue.freshet(*words).stderr.count("other settings")
                for words in (["submit", "true"], ["status"], ["resources"])]

    assert warnings() == [0, 0, 0]
    for limit in "1h", "2h":
        queue.configure(defaults={"time": limit})
        assert warnings() == [1, 1, 1]
        queue.freshet("shutdown")
        assert warnings() == [0, 0, 0]
