/* The POSIX shell script that turns a fresh instance into a Slurm node. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* The most output that the script reports. */
#define MAX_BOOT_REPORT_BYTES 4096
/* On the console, before the random word that the report has too. */
#define EC2_USER_DATA_BYTES 16384
#define BOOT_PROOF_LEAD "freshet-boot: sending report "

/* For instances of `cloud`, or of any configured cloud if that is NULL. Reads boot.setup. NULL with
 * `err` set if that fails or there is no boot endpoint. The caller frees it. */
char *boot_script_generate(const struct config *config, const struct cloud_config *cloud,
                           struct error *err);
