/* As in Slurm, & and | rank alike and apply from left to right, and a comma means &. */
#include "capacity/constraint.h"

#include <string.h>

#define MAX_DEPTH 8

struct judge {
    struct span rest, features;
    struct constraint result;
    bool has_bracket;
};

static bool read_sequence(struct judge *judge, int depth);

bool constraint_list_has(struct span list, struct span item)
{
    for (struct span listed; span_next(&list, ",", &listed);)
        if (span_same(listed, item))
            return true;
    return false;
}

static bool require(struct judge *judge, bool condition)
{
    judge->result.understood &= condition;
    return condition;
}

/* A feature, or a sequence in parentheses. */
static bool read_operand(struct judge *judge, int depth)
{
    if (span_skip(&judge->rest, "(")) {
        bool met = require(judge, depth < MAX_DEPTH) && read_sequence(judge, depth + 1);
        return require(judge, span_skip(&judge->rest, ")")) && met;
    }
    struct span name = {judge->rest.start, judge->rest.start};
    while (name.end < judge->rest.end && !strchr("&|,*()[]!? ", *name.end))
        name.end++;
    judge->rest.start = name.end;
    return require(judge, span_length(name) > 0) && constraint_list_has(judge->features, name);
}

/* 0 if there is none. */
static int read_count(struct judge *judge)
{
    int64_t count = 0;
    if (span_skip(&judge->rest, "*") &&
        !require(judge, span_take_number(&judge->rest, &count) && count > 0 && count <= UINT16_MAX))
        return 0;
    return (int)count;
}

static void add_term(struct judge *judge, bool met, int count)
{
    struct constraint *result = &judge->result;
    if (!require(judge, result->term_count < CONSTRAINT_MAX_TERMS))
        return;
    result->terms_met |= (unsigned)met << result->term_count;
    result->counts[result->term_count++] = count;
}

/* [a|b] or [a*3&b*1]: either way, a node must meet one of the terms. */
static bool read_bracket(struct judge *judge)
{
    require(judge, !judge->has_bracket);
    judge->has_bracket = true;
    bool any_met = false, is_counted = false;
    for (int i = 0; i == 0 || span_skip(&judge->rest, is_counted ? "&" : "|"); i++) {
        bool met = read_operand(judge, 1);
        int count = read_count(judge);
        is_counted = i == 0 ? count > 0 : is_counted;
        require(judge, is_counted == (count > 0));
        add_term(judge, met, count);
        any_met |= met;
    }
    return require(judge, span_skip(&judge->rest, "]")) && any_met;
}

static bool read_term(struct judge *judge, int depth)
{
    if (depth == 0 && span_skip(&judge->rest, "["))
        return read_bracket(judge);
    bool met = read_operand(judge, depth);
    int count = read_count(judge);
    if (count == 0)
        return met;
    require(judge, depth == 0);
    add_term(judge, met, count);
    return true; /* outside brackets, any node will do beyond the count */
}

static bool read_sequence(struct judge *judge, int depth)
{
    bool met = read_term(judge, depth), has_or = false;
    while (judge->result.understood) {
        if (span_skip(&judge->rest, "&") || span_skip(&judge->rest, ",")) {
            met &= read_term(judge, depth);
        } else if (span_skip(&judge->rest, "|")) {
            met |= read_term(judge, depth);
            has_or = true;
        } else {
            break;
        }
    }
    /* "a|[b|c]" would make its terms optional. */
    require(judge, !(depth == 0 && has_or && judge->result.term_count > 0));
    return met;
}

struct constraint constraint_judge(struct span expression, struct span features)
{
    struct judge judge = {expression, features, {.understood = true}};
    judge.result.allows = span_length(expression) == 0 || read_sequence(&judge, 0);
    if (!judge.result.understood || span_length(judge.rest) > 0)
        return (struct constraint){.allows = true};
    return judge.result;
}
