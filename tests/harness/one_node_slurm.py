"""Real Slurm with accounting, on one node of 4 cores and 2 GPUs that is always up."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from harness import processes
from harness.accounting import Accounting
from harness.slurm import Slurm
from harness.wait import wait_for

NODE = "node"  # as Queue.rehearse() calls its own
# No backfilling: a job with no time limit gets one of 365 days if that happens to start it.
LINES = f"""\
NodeName={NODE} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=local Nodes={NODE} Default=YES
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,sched_min_interval=0
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
"""
SLURMD = f"mount -n -t tmpfs tmpfs /run && mkdir /run/slurmd && exec slurmd -D -N {NODE}"


@contextlib.contextmanager
def one_node_slurm():
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="freshet-"))
        stack.callback(shutil.rmtree, folder)
        slurm = Slurm(folder)
        stack.callback(slurm.close)
        accounting = stack.enter_context(Accounting(slurm))
        slurm.write_conf(LINES, re.sub("AccountingStorageEnforce=.*", "", accounting.slurm_conf))
        slurm.fake_gpus({f"NodeName={NODE}": 2})
        accounting.start()
        slurm.start()
        slurmd = processes.start(
            [*processes.DIE_WITH_CALLER, *processes.OWN_PROCESSES, "sh", "-c", SLURMD],
            folder / "log/slurmd.log", env={**slurm.env, "HWLOC_SYNTHETIC": "core:4 pu:1"})
        stack.callback(processes.kill_contained, slurmd)
        accounting.wait_for_controller()
        wait_for(lambda: slurm.node(NODE).state == {"IDLE"})
        yield slurm
