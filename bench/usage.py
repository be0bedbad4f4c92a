"""What a running process has used."""

import ctypes
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Usage:
    cpu_s: float
    children_cpu_s: float
    peak_mib: float
    resident_mib: float
    own_mib: float  # resident, less the pages of programs and libraries
    descriptors: int


def cpu_s_of(pid: int) -> float:
    """Finer than /proc, which counts in hundredths."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def usage_of(pid: int) -> Usage:
    process = Path(f"/proc/{pid}")
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    children_cpu_s = sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
    mib = {name: int(kib) / 1024
           for name, kib in re.findall(r"(\w+):\s*(\d+) kB", (process / "status").read_text())}
    return Usage(cpu_s_of(pid), children_cpu_s, mib["VmHWM"], mib["VmRSS"], mib["RssAnon"],
                 len(os.listdir(process / "fd")))
