"""The files that people hand to `freshet submit`, and the end of the files that come back."""

import pytest

from harness.wait import wait_for

UNTIL_GO = "while [ -e held ]; do sleep 0.05; done"
LINES = ["two words", "$(touch hacked); `id` 'a\" {}", "-n", "é"]


def save(queue, name, content, mode=0o644):
    (queue.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (queue.folder / name).chmod(mode)


@pytest.mark.parametrize("command, form", [
    (["printf", "%s|\n", "<{}{}>"], "<{0}{0}>|"),
    (["printf", "%s|\n"], "{0}|"),
    (["--wrap", 'printf "%s{}\n" "$FRESHET_LINE"'], "{0}{{}}"),
    (["env", "bash", "-euo", "pipefail", "-c", 'printf "%s{}\n" "$1"', "-", "{}"], "{0}{{}}"),
])
def test_a_line_reaches_its_task_as_text(queue, command, form):
    save(queue, "list", "  \n".join(LINES))
    assert queue.output_of("--each-line", "list", *command).splitlines() == \
        [form.format(line) for line in LINES]
    assert not (queue.folder / "hacked").exists()


@pytest.mark.parametrize("encoding, end", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"),
                                           ("latin-1", "\n")])
def test_lines_may_be_commands_and_tasks_have_their_numbers(queue, encoding, end):
    lines = ["echo a | tr a b", "", "  # é", "echo $FRESHET_TASK_ID", "exit 3", " ", ""]
    save(queue, "sweep.txt", end.join(lines).encode(encoding))
    assert queue.wait(queue.submit("--each-line", "sweep.txt")) == 1
    assert [(job["id"], job["name"], job["exit_code"]) for job in queue.jobs()] == \
        [("f1_1", "sweep.txt", 0), ("f1_4", "sweep.txt", 0), ("f1_5", "sweep.txt", 3)]
    assert queue.freshet("logs", "f1").stdout == "b\n4\n"
    queue.freshet("rerun", "--failed", "f1")
    assert queue.wait("f1_5") == 3 and queue.job("f1_5")["attempts"] == 2


def test_the_array_picks_lines_and_the_file_is_read_at_submission(queue):
    queue.rehearse()
    save(queue, "list", "a\nb\n\nd\n")
    assert queue.output_of("--each-line", "list", "-a", "2-4", "echo") == "b\nd\n"
    job = queue.submit("--each-line", "list", "-a", "%1",
                       "--wrap", f"echo $FRESHET_LINE; {UNTIL_GO}")
    assert queue.states(job) == ["running", "pending", "pending"]
    (queue.folder / "list").unlink()
    queue.crash()
    queue.let_go()
    assert queue.wait(job) == 0 and queue.freshet("logs", job).stdout == "a\nb\nd\n"


@pytest.mark.parametrize("content, words, said", [
    ("a\n", ["--wrap", "gzip {}"], '"$FRESHET_LINE"'),
    ("a\n", ["sh", "-c", "gzip {}"], '"$FRESHET_LINE"'),
    ("a\n", ["-a", "0-1", "echo"], "names line 0, and its lines are 1 to 1"),
    ("\n# only this\n", [], "no line to run"),
    ("a\0b\n", [], "NUL"),
    ("a\n" + "b" * 70000, [], "line 2 is longer"),
    ("a\n" * 250001, [], "at most 250000"),
    ("a\n", ["--each-line", "absent"], "absent: No such file"),
], ids=range(8))
def test_lines_that_cannot_be_run_are_refused(queue, content, words, said):
    save(queue, "list", content)
    done = queue.freshet("submit", "--each-line", "list", *words, check=False)
    assert done.returncode and said in done.stderr and not queue.daemon_pid()


@pytest.mark.parametrize("words", [["./job.sh"], ["job.sh"], ["bash", "-e", "job.sh"],
                                   ["--wrap", "bash job.sh; true"], ["--wrap", "./job.sh"]])
def test_sbatch_lines_are_said_to_be_ignored(queue, words):
    save(queue, "job.sh", "#!/bin/sh\n#SBATCH --gres=gpu:1\ntrue\n", 0o755)
    done = queue.freshet("submit", "--wait", *words)
    assert done.stdout == "f1\n" and done.stderr.count("ignores the #SBATCH lines") == 1
    assert "freshet slurm-path" in done.stderr
    save(queue, "job.sh", "#!/bin/sh\n##SBATCH --gres=gpu:1\ntrue\n", 0o755)
    assert queue.freshet("submit", "--wait", *words).stderr == ""


@pytest.mark.parametrize("name, content, mode", [
    ("job.sh", '#!/bin/sh\necho "ran $1"', 0o755),
    ("job.sh", '#!/usr/bin/env bash\necho "ran $1"', 0o644),
    ("job.sh", '[[ $1 ]] && echo "ran $1"', 0o644),
    ("job.py", '\ufeff#!/usr/bin/env python3\r\nimport sys\r\nprint("ran", sys.argv[1])', 0o755),
])
def test_a_script_in_the_folder_is_run(queue, name, content, mode):
    (queue.folder / "work").mkdir()
    save(queue, f"work/{name}", content, mode)
    assert queue.output_of("-D", "work", name, "a b") == "ran a b\n"
    assert queue.job("f1")["name"] == name


def test_a_program_in_path_goes_before_a_file_in_the_folder(queue):
    save(queue, "echo", "#!/bin/sh\nexit 1\n", 0o755)
    assert queue.output_of("echo", "hello") == "hello\n"


@pytest.mark.parametrize("content, mode, words, status, said", [
    ("#!/bin/bash\r\ntrue\r\n", 0o755, ["job"], 1, "CRLF"),
    ("#!/bin/bash\r\ntrue\r\n", 0o644, ["bash", "job"], 127, "CRLF"),
    ("\ufeff#!/bin/bash\ntrue\n", 0o755, ["job"], 1, "byte order mark"),
    ("#!/bin/bash\ntrue\n".encode("utf-16"), 0o755, ["./job"], 1, "UTF-16"),
    ("#!/no/python\n", 0o755, ["job"], 127, "its interpreter /no/python does not exist"),
    ("print(1)\n", 0o644, ["job"], 126, "not executable and has no #! line"),
])
def test_a_script_that_cannot_run_gets_the_true_cause(queue, content, mode, words, status, said):
    save(queue, "job", content, mode)
    done = queue.freshet("submit", "--wait", *words, check=False)
    assert done.returncode == status and said in done.stderr


def test_a_script_that_comes_after_its_submission_gets_the_true_cause(queue):
    first = queue.hold()
    bare, crlf = (queue.submit("--after", first, name) for name in ("job", "./job"))
    save(queue, "job", "#!/bin/sh\r\n", 0o755)
    queue.let_go()
    assert queue.wait() == 1
    assert "not in PATH" in queue.job(bare)["detail"] and "CRLF" in queue.job(crlf)["detail"]


def test_logs_shows_the_tail_and_the_errors(queue):
    queue.submit("--wait", "-e", "err", "--wrap", "seq 50000; printf 'a\\n\\nb' >&2")
    for count in 0, 1, 20000, 50000, 60000:
        assert queue.freshet("logs", "--tail", count, "f1").stdout.split() == \
            [str(line) for line in range(max(50001 - count, 1), 50001)]
    assert queue.freshet("logs", "-e", "-n", 2, "f1").stdout == "\nb"
    queue.submit("--wait", "-a", "1-2", "--wrap", "seq 1$FRESHET_TASK_ID >&2")
    assert queue.freshet("logs", "--error", "--tail", 1, "f2").stdout == "11\n12\n"
    assert queue.freshet("logs", "--tail", "-1", "f1", check=False).returncode == 2


def test_logs_follows_from_the_tail(queue):
    queue.submit("-o", "out", "--wrap", f"seq 5; {UNTIL_GO}; seq 6 9")
    wait_for(lambda: "5" in queue.read("out"))
    follower = queue.begin("logs", "-f", "--tail", 1, "f1")
    assert follower.stdout.readline() == "5\n"
    queue.let_go()
    assert follower.stdout.read() == "6\n7\n8\n9\n"
