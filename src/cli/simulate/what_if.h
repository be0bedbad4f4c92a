/* freshet simulate --cloud. */
#pragma once

#include "cli/command.h"
#include "cli/simulate/outputs.h"
#include "cli/simulate/progress.h"

struct what_if_options {
    /* As typed, or NULL. */
    char **boot_words;
    char **vary_words;
    char *stockouts_path;
    char *history_word;
    gboolean any_partition;

    const char *trace_path; /* NULL with --history */
    enum date_order date_order;
};

void what_if_options_clear(struct what_if_options *options);
/* Returns the exit status. */
int what_if_run(struct invocation *invocation, const struct what_if_options *options,
                struct output outputs[OUTPUTS], struct progress *progress);
