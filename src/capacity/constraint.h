/* Judges a node's features by a job's --constraint expression. */
#pragma once

#include "base/span.h"

#define CONSTRAINT_MAX_TERMS 10 /* in brackets, or counted; with more it is not understood */

/* A term is an alternative in [a|b], all of whose nodes must have the same one, or a counted
 * feature such as a*3. Their number and counts depend on the expression alone. */
struct constraint {
    bool understood; /* if not, it allows every node and has no terms */
    bool allows;
    int term_count;
    int counts[CONSTRAINT_MAX_TERMS]; /* 0 for an alternative */
    unsigned terms_met;               /* a bit for each term */
};

/* `features` is comma-separated. */
struct constraint constraint_judge(struct span expression, struct span features);
/* Whether a comma-separated list has `item`. */
bool constraint_list_has(struct span list, struct span item);
