/* Where things are inside a sandbox. Its /run is private, so every sandbox uses the same names. */
#pragma once

#define SANDBOX_HOST "sandbox"
#define SANDBOX_MOUNT "/run"
#define SANDBOX_DIR SANDBOX_MOUNT "/freshet-sandbox"
#define SANDBOX_CONFIG SANDBOX_DIR "/freshet.yaml"
#define SANDBOX_SLURM_CONF SANDBOX_DIR "/slurm.conf"
#define SANDBOX_STATE SANDBOX_DIR "/state"
#define SANDBOX_DAEMON_SOCKET SANDBOX_STATE "/freshet.sock"
#define SANDBOX_LOGS SANDBOX_DIR "/log"
#define SANDBOX_MUNGE_KEY SANDBOX_DIR "/munge.key"
#define SANDBOX_MUNGE_SOCKET SANDBOX_DIR "/munge.sock"
#define SANDBOX_CONTROLLER_PORT 6817
#define SANDBOX_BOOT_LISTEN "127.0.0.1:6830"
