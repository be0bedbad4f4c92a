/* Who computes on this machine's GPUs. A driver, a process's files in /proc and the directory of
 * users can each hang, so freshetd asks a child: `freshetd --look-at-gpus`. */
#pragma once

#include "base/error.h"

#define LOOK_OPTION "look-at-gpus"

/* Reads {"state_dir", "nvidia": BOOLEAN, "cards": BOOLEAN} from stdin. Prints "processes", "cards"
 * as nvidia_smi_cards() gives them, and "problem" if NVIDIA's tool did not answer.
 *
 * A process has what its driver tells, "vendor", "visible" (in /proc), "contained" (in a PID
 * namespace below ours), "user", and "run" if it descends from a watcher of that state folder. */
int gpu_processes_run_child(struct error *err);
