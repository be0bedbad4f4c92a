/* What to run, as freshet-run was told. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "run/contract.h"

struct order {
    struct order_header header;
    char *texts; /* which the others point into */
    size_t text_bytes;
    const char *directory;
    const char *output;
    const char *cpus;
    const char *input;
    const char *error;
    const char *input_path;
    const char *script;
    const char *attachment;
    char **argv;
    char **environment;
    bool as_other_user;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
};

/* `identity` is UID GID GROUP..., or has no words. -1 if the file or the words are malformed. */
int order_read(struct order *order, int file, char *const *identity, size_t word_count);
/* Also after a failure. It wipes the texts, since the next job begins as a copy of this process. */
void order_clear(struct order *order);
