/* The files of a sandbox's Slurm, munge and freshetd. */
#pragma once

#include "base/error.h"
#include "config/config.h"

struct sandbox_plan {
    char *config_text; /* the rehearsal */
    struct config *config;
    char *program_dir; /* holds freshet, freshetd and the hooks */
    int slurm_release;
};

/* Fills SANDBOX_DIR, and replaces /etc/hosts. For use inside the sandbox only. */
int sandbox_files_create(const struct sandbox_plan *plan, struct error *err);
/* Replaces a file whole. */
int sandbox_file_write(const char *path, const char *text, int mode, struct error *err);
