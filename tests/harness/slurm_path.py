"""A shell in which Slurm's commands are those of `freshet slurm-path`, or the real ones."""

import os
import signal
import subprocess

# `t` shows a command, what it prints and its status. `fails` is for one whose words may differ.
# `recorded` takes each task by name, since they reach the accounting in any order.
PRELUDE = r"""
t() { echo "+ $*"; "$@" 2>>stderr; echo "[$?]"; }
fails() { echo "+ $*"; if "$@" 2>>stderr; then echo "[succeeded]"; else echo "[failed]"; fi; }
await() { for _ in $(seq 1200); do eval "$1" && return; sleep 0.05; done
          echo "never: $1"; exit 1; }
is() { await "[ \"\$(squeue -h -t all -j $1 -o %T | sort -u)\" = $2 ]"; }
ended() { await "[ -z \"\$(squeue -h -j $1)\" ]"; }
recorded() { for each in ${1//,/ }; do ended "$each"
    await "sacct -nP -j $each -o jobid,state,jobname >states && grep -q '^$each.batch|' states &&
           ! grep -q 'PENDING\|RUNNING\|allocation' states"; done; }
"""


def use_slurm_path(queue):
    folder = queue.freshet("slurm-path").stdout.strip()
    queue.env["PATH"] = f"{folder}:{queue.env['PATH']}"
    return folder


def start_shell(script, folder, env):
    return subprocess.Popen(["bash", "-c", PRELUDE + script], cwd=folder, env=env, text=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, start_new_session=True)


def finish_shell(process):
    """Returns what it printed, and its complaints. One that hangs is killed."""
    try:
        return process.communicate(timeout=240)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def shell(queue, script, status=0):
    """Returns what it printed, and its complaints."""
    process = start_shell(script, queue.folder, queue.env)
    output, errors = finish_shell(process)
    assert process.returncode == status, output + errors
    return output, errors
