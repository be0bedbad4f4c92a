/* The runs that --vary asks for: one for each combination of values. The last key changes fastest.
 */
#pragma once

#include <glib.h>

#include "base/error.h"
#include "config/config.h"

#define MAX_VARIANTS 256

struct varied_key {
    char *key;
    GPtrArray *values; /* char *; at least one */
    int stride;        /* the runs that go by before its value changes */
};

struct variants {
    GPtrArray *keys; /* struct varied_key * */
    int count;       /* 1 if no key is varied */
};

/* `words` may be NULL. */
struct variants *variants_parse(char **words, struct error *err);
void variants_free(struct variants *variants);

int varied_key_index(const struct varied_key *key, int run);
const char *varied_key_value(const struct varied_key *key, int run);
/* "nodesets.gpu.idle=2m, boot=1m", or with `brief` "idle=2m, boot=1m". The caller frees it. */
char *variants_describe(const struct variants *variants, int run, bool brief);
/* The shortest ending of the key that no other key has. */
const char *variants_brief_key(const struct variants *variants, const struct varied_key *key);

/* The run's configuration. Fails for what the loader refuses, and for a key that no replay reads.
 */
struct config *variants_load(const struct variants *variants, int run,
                             const struct config *original, struct error *err);
/* The run's boot time, or -1 if that is not varied. */
int64_t variants_boot_ms(const struct variants *variants, int run);
