"""What `freshet slurm-path` does beyond what test_slurm_oracle.py compares with real Slurm."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.processes import is_alive
from harness.queue import TRUE_AT_ROOT
from harness.slurm_path import shell, use_slurm_path
from harness.socket_client import ask
from harness.wait import wait_for
from test_docs import blocks, play
from test_queue_users import ANN, BOB, be, share

TOOLS = ["sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"]


@pytest.fixture
def box(queue):
    queue.rehearse(cores=4, gpus=2)
    use_slurm_path(queue)
    return queue


def test_the_manuals_example(queue):
    assert play(queue, blocks("docs/slurm-path.md", "sh")[0]).endswith("fold 3\n")


def test_the_folder_follows_the_program_and_the_configuration(queue):
    first = use_slurm_path(queue)
    assert sorted(os.listdir(first)) == TOOLS
    assert queue.json("slurm-path") == {"path": first}
    queue.copy_programs()
    assert Path(use_slurm_path(queue), "sbatch").resolve() == queue.programs / "freshet"
    assert shell(queue, "sbatch --wait --wrap 'echo $FRESHET_JOB_ID'; cat slurm-1.out") == \
        ("Submitted batch job 1\nf1\n", "")

    (queue.folder / "other.yaml").write_text("queue: {run_on: local}\nstate_dir: other\n")
    other = queue.freshet("--config", "other.yaml", "slurm-path").stdout.strip()
    try:
        assert shell(queue, f"cd /; {other}/sbatch --parsable -H --wrap true")[0] == "1\n"
        assert queue.states("--config", "other.yaml") == ["pending"]
    finally:
        queue.freshet("--config", "other.yaml", "shutdown")


@pytest.mark.parametrize("options, word", [
    ("-N2", "one node"), ("-n4 --ntasks-per-node=2", "several nodes"), ("-C a100", "--constraint"),
    ("--begin=16:00", "--begin"), ("-L matlab", "--licenses"), ("--gres=gpu:1,nvme:1", "--gres"),
    ("-d aftercorr:1", "aftercorr"), ("-d afterok:1?afterok:2", "afterok:1?"),
    ("-d afterok:99", "f99"), ("-w elsewhere", "--nodelist"), ("-x node", "--exclude"),
    ("--container=x", "--container"), ("hetjob", "hetjob"), ("-c 64", "64"),
    ("--comment=" + "x" * 2000, "1024 bytes"), ("--signal=NOPE", "--signal"),
    ("-D absent", "absent"), ("-n 1000000 -c 1000000", "more than"), ("-a 0-999999", "--array"),
], ids=lambda text: text[:24])
def test_what_would_change_the_result_is_refused(box, options, word):
    (box.folder / "job.sh").write_text(f"#!/bin/sh\n#SBATCH {options}\n")
    output, errors = shell(box, "sbatch job.sh", status=1)
    assert not output and errors.startswith("sbatch: error: ") and word in errors
    assert box.jobs() == []


def test_what_is_harmless_gets_a_note_before_the_id(box):
    (box.folder / "job.sh").write_text(
        "#!/bin/sh\n#SBATCH --mail-user=me@example.org -p gpu -A lab -C a100 -x other\n"
        " #SBATCH -c2\necho $SLURM_JOB_PARTITION\n#SBATCH --gres=gpu:1\n")
    *notes, last = shell(box, "sbatch -W --constraint= job.sh 2>&1")[0].splitlines()
    assert last == "Submitted batch job 1" and box.read("slurm-1.out") == "gpu\n"
    assert len(notes) == 5 and all(note.startswith("sbatch: note: ") for note in notes)
    for word in "--mail-user", "--partition", "--account", "line 3", "line 5":
        assert word in "".join(notes)


@pytest.mark.parametrize("content, cause", [
    (b"#!/bin/sh\r\ntrue\r\n", "DOS line breaks"), (b"#!/bin/sh\rtrue\r", "carriage returns"),
    (b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"), ("#!/bin/sh\n".encode("utf-16"), "UTF-16"),
    (b"\x7fELF\0", "--wrap"), (b"#!/bin/sh\n#PBS -l ncpus=2\n", "#PBS"),
    (b"#!/bin/sh\n" + b"#" * (5 << 20), "4096 KiB"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_a_script_that_cannot_run_is_told_why(box, content, cause):
    (box.folder / "job.sh").write_bytes(content)
    for way in "job.sh", "<job.sh":
        assert cause in shell(box, f"sbatch {way}", status=1)[1]


def test_a_script_outlasts_its_file_and_the_daemon(box):
    (box.folder / "job.sh").write_bytes(b"#!/bin/sh\n#SBATCH -H -a 3 -n2\nsrun echo caf\xe9\n")
    shell(box, "sbatch job.sh; rm job.sh")
    box.crash()
    shell(box, "scontrol release 1")
    assert box.wait() == 0
    assert (box.folder / "slurm-1_3.out").read_bytes() == b"caf\xe9\n" * 2


def test_every_task_has_a_number_that_all_commands_take(box):
    shell(box, "for _ in 1 2; do sbatch -H -a 0,1,9999,10000,3000000 --wrap true; done")
    pairs = [line.split() for line in shell(box, "squeue -hr -o '%A %i'")[0].splitlines()]
    assert len({number for number, _ in pairs}) == 10
    assert len({number[-4:] for number, name in pairs if name[-2:] in ("_0", "_1")}) == 4
    assert int(pairs[0][0]) < 2 ** 31
    for number, name in pairs:
        assert shell(box, f"scancel {number}; sacct -nP -j {number} -o jobid,state")[0] == \
            f"{name}|CANCELLED\n"


def test_a_long_array_waits_on_one_line(box):
    shell(box, "sbatch -H -a 0-999,2000-2004:2 --wrap true; scancel 1_300")
    assert shell(box, "squeue -h -o %i")[0] == "1_[0-299,301-999,2000,2002,2004]\n"
    assert shell(box, "squeue -h -o %i -j '1_[299-302]'")[0] == "1_[299,301-302]\n"
    assert shell(box, "sacct -nP -o jobid,state")[0] == \
        "1_300|CANCELLED\n1_[0-299,301-999,2000,2002,2004]|PENDING\n"


def test_a_job_does_not_inherit_the_variables_of_the_job_that_submits_it(box):
    (box.folder / "job.sh").write_text(
        "#!/bin/sh\n#SBATCH -a 5 -n2 --gres=gpu:1\nsbatch -o batch --wrap env\n"
        f"{box.programs}/freshet submit -o plain env\n")
    shell(box, "sbatch -W job.sh")
    assert box.wait() == 0
    assert "SLURM_" not in box.read("plain") and "SLURM_JOB_ID=2\n" in box.read("batch")
    for name in "SLURM_ARRAY", "SLURM_NTASKS", "SLURM_JOB_GPUS":
        assert name not in box.read("batch")


def test_export_none_gives_a_login_environment_with_srun_on_its_path(box):
    (box.folder / ".profile").write_text("echo welcome; export FROM_PROFILE=yes\n")
    shell(box, "SHELL=/bin/sh MINE=x sbatch -W --export=NONE "
               """--wrap 'echo "$FROM_PROFILE [$MINE]"; srun echo step'""")
    assert box.read("slurm-1.out") == "yes []\nstep\n"


def test_srun_in_a_job_of_freshet_submit_is_a_step(box):
    assert box.output_of("-n2", "--wrap", "srun -l printenv SLURM_JOB_ID | sort") == "0: 1\n1: 1\n"


def test_steps_take_turns_with_the_gpus(box):
    (box.folder / "job.sh").write_text("""#!/bin/sh
#SBATCH -n4 --gpus=2
for step in 1 2 3; do
    srun -n1 -G1 sh -c 'mkdir card$CUDA_VISIBLE_DEVICES || exit; echo $SLURM_STEP_ID >>began
                        while [ -e held ]; do sleep 0.05; done; rmdir card$CUDA_VISIBLE_DEVICES' &
done
wait
""")
    shell(box, "sbatch job.sh")
    wait_for(lambda: box.read("began").count("\n") == 2)
    assert "the step waits" in box.read("slurm-1.out")
    box.let_go()
    assert box.wait() == 0 and sorted(box.read("began").split()) == ["0", "1", "2"]
    assert box.read("slurm-1.out").count("\n") == 1


def test_a_step_ends_at_its_limit_and_leaves_no_process(box):
    shell(box, """sbatch --wrap 'srun -t 100ms sleep 600; echo $? >status
                                 srun sh -c "setsid sleep 600 & echo \\$! >left"; echo >done
                                 while [ -e held ]; do sleep 0.05; done'""")
    box.read("done")
    assert box.read("status") == "143\n" and not is_alive(box.read("left"))


@pytest.mark.parametrize("flag, start", [("", "srun"), ("", "srun env -i"), ("B:", "exec srun")])
def test_the_warning_reaches_a_step_once(box, flag, start):
    (box.folder / "task.py").write_text(
        "import os, signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
        "print(file=open('ready', 'w'))\nsignal.sigwait([signal.SIGUSR1])\nprint('warned')\n")
    shell(box, f"sbatch --signal={flag}USR1@300 -t 60 --wrap '{start} python3 task.py'")
    box.read("ready")
    shell(box, "scontrol update JobId=1 TimeLimit=4")
    assert box.wait() == 0 and box.read("slurm-1.out") == "warned\n"


def test_the_job_of_an_srun_ends_with_it(box):
    client = subprocess.Popen(["srun", "-G1", "sh", "-c", "echo $$ >task; exec sleep 600"],
                              env=box.env, cwd=box.folder, stdin=subprocess.DEVNULL)
    task = box.read("task")
    assert box.job("f1")["needs"]["gpus"] == 1
    client.send_signal(signal.SIGKILL)
    client.wait()
    assert box.wait("f1") != 0 and not is_alive(task)


def test_text_stays_text_and_an_empty_filter_cancels_nothing(box):
    shell(box, r"sbatch -H -J $'a\e[2J\nb' --comment $'\e]0;x' --wrap true")
    output = shell(box, "squeue -o '%j %k'; sacct -P -o jobname,comment; scontrol show job")[0]
    assert "\x1b" not in output and "\nb" not in output
    for words in "-u '' -t PD", "-n ''", "'' -t PD", "1 x":
        shell(box, f"scancel {words}", status=1)
    shell(box, "scancel -p other; scancel -A other; scancel -t SUSPENDED")
    assert box.states() == ["pending"]


def test_the_daemon_bounds_what_sbatch_stores(box):
    box.jobs()
    for text in "[", "[]", '{"a": "' + "x" * 20000 + '"}':
        answer = ask(box.state_dir, TRUE_AT_ROOT | {"conduct": {"sbatch": text}})
        assert "`sbatch`" in answer["error"]["message"]


def test_users_see_each_others_jobs_but_cannot_touch_them(queue):
    if not share(queue):
        return

    def run(uid, script):
        env = {**queue.env, "XDG_DATA_HOME": str(queue.folder / f"data{uid}")}
        return subprocess.run(
            [*be(uid)["prefix"], "sh", "-c", f'PATH="$(bin/freshet slurm-path):$PATH"; {script}'],
            env=env, cwd=queue.folder, capture_output=True, text=True, timeout=120)

    (queue.folder / "job.sh").write_text("#!/bin/sh\nsrun id -u\n")
    assert run(ANN, "sbatch -H --export=ALL,TOKEN=hunter2 job.sh hunter2").returncode == 0
    seen = run(BOB, "scontrol show job 1; squeue -o '%u %o'; bin/freshet jobs --json").stdout
    assert str(ANN) in seen and "hunter2" not in seen
    assert run(BOB, "sacct -n").stdout == "" and "PENDING" in run(ANN, "sacct -n").stdout
    for command in "scancel 1", "scontrol release 1":
        assert "you may not" in run(BOB, command).stderr
    run(BOB, "scancel -t PD; scancel -p local")
    assert run(ANN, "scontrol release 1; bin/freshet wait; cat slurm-1.out").stdout == f"{ANN}\n"


@pytest.mark.parametrize("named", [False, True])
def test_a_queue_on_slurm_refuses_them_and_uses_the_real_ones(queue, gate, named):
    folder = use_slurm_path(queue)
    cluster = gate.cluster
    cluster.env["PATH"] = f"{folder}:{cluster.env['PATH']}"
    cluster.configure(slurm={"bin_dir": folder if named else None})
    gate.start_on({"n1": "CPUs=1"})
    assert gate.output_of("--wrap", "srun printenv SLURM_CLUSTER_NAME") == "test\n"

    queue.env["FRESHET_CONFIG"] = str(cluster.config_path)
    assert "run_on: slurm" in queue.freshet("slurm-path", check=False).stderr
    for command in "sbatch --wrap true", "squeue", "sacct", "scancel 1", "srun true", "sinfo", \
            "scontrol show job":
        assert "run_on: slurm" in shell(queue, command, status=1)[1]
