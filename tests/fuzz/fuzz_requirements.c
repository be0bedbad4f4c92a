/* A job's constraint or GRES, and on the next line a node's features or GRES. */
#include "capacity/constraint.h"
#include "capacity/gres.h"
#include "support.h"

static void check_constraint(struct span expression, struct span features)
{
    struct constraint judged = constraint_judge(expression, features);
    struct constraint bare = constraint_judge(expression, span_of(""));
    g_assert(judged.understood || (judged.allows && judged.term_count == 0));
    g_assert(judged.term_count <= CONSTRAINT_MAX_TERMS);
    g_assert(judged.terms_met >> judged.term_count == 0);
    g_assert(judged.understood == bare.understood && judged.term_count == bare.term_count);
    for (int i = 0; i < judged.term_count; i++)
        g_assert(judged.counts[i] >= 0 && judged.counts[i] == bare.counts[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span offered = fuzz_span(data, size), wanted;
    span_cut(&offered, "\n", &wanted);
    check_constraint(wanted, offered);
    for (struct gres item; gres_next(&wanted, &item);)
        g_assert(item.count >= 0 && gres_offered(offered, &item) >= 0);
    return 0;
}
