"""Cuts this process and its children off from the network and from real credentials."""

import ctypes
import os
import subprocess
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
CAP_NET_ADMIN = 12
CAP_SYS_ADMIN = 21
CAPABILITY_VERSION_3 = 0x20080522
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2

FOREIGN_PREFIXES = ("AWS_", "OCI_", "SLURM_", "SBATCH_", "SQUEUE_", "SINFO_", "SCONTROL_",
                    "NOTIFY_SOCKET", "WATCHDOG_")

libc = ctypes.CDLL(None, use_errno=True)


def isolate():
    _scrub_environment()
    if libc.unshare(CLONE_NEWNET) != 0:
        _enter_user_namespace()
        _check(libc.unshare(CLONE_NEWNET), "cannot make a network namespace")
    # Slurm cannot open its port while 127.0.0.1 is the only address.
    subprocess.run(["ip", "-batch", "-"], check=True, text=True,
                   input="link set lo up\naddr add 127.0.0.2/8 dev lo\n")


def own_mounts():
    """What this thread and its later children mount is seen by nobody else."""
    _check(libc.unshare(CLONE_NEWNS), "cannot make a mount namespace")
    subprocess.run(["mount", "-n", "--make-rprivate", "/"], check=True)


def _scrub_environment():
    for name in list(os.environ):
        if name.startswith(FOREIGN_PREFIXES) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.pop("FRESHET_CONFIG", None)
    os.environ.update(
        AWS_EC2_METADATA_SERVICE_ENDPOINT="http://127.0.0.1:9",
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_CONFIG_FILE=os.devnull,
        OCI_METADATA_BASE_URL="http://127.0.0.1:9/opc/v2",
        PATH=os.environ["PATH"] + ":/usr/sbin:/sbin",
    )


def _enter_user_namespace():
    """Keeps the caller's ids, and lets children (xdist's workers) make namespaces in turn."""
    uid, gid = os.getuid(), os.getgid()
    _check(libc.unshare(CLONE_NEWUSER), "the tests need root or unprivileged user namespaces")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    kept = 1 << CAP_NET_ADMIN | 1 << CAP_SYS_ADMIN
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    _check(libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept, kept)), "capset")
    for capability in CAP_NET_ADMIN, CAP_SYS_ADMIN:
        arguments = map(ctypes.c_ulong, (PR_CAP_AMBIENT_RAISE, capability, 0, 0))
        _check(libc.prctl(PR_CAP_AMBIENT, *arguments), "prctl")


def _check(result, what):
    if result != 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
