/* Tells job steps from jobs by their ids. sacct writes a job's first step as 812.0, and that is
 * also how pandas and spreadsheets write job 812. It is a step where the file has job 812 too, or
 * has a step such as 812.batch, which shows that its ids were never turned into numbers. */
#include "sim/trace/reader.h"

enum id_form {
    ID_PLAIN,   /* 812 */
    ID_DECIMAL, /* 812.0 */
    ID_STEP,    /* 812.1 */
    ID_NAMED_STEP,
    ID_OTHER, /* 812_3, 1.2e+06 */
};

static bool is_exponent(struct span text)
{
    int64_t exponent;
    return (span_skip(&text, "e+") || span_skip(&text, "E+")) &&
           span_take_number(&text, &exponent) && text.start == text.end;
}

static enum id_form form_of(struct span id, int64_t *number)
{
    int64_t step;
    struct span rest = id;
    bool is_number = span_take_number(&rest, number);
    if (!span_find(id, "."))
        return is_number && rest.start == rest.end ? ID_PLAIN : ID_OTHER;
    if (!is_number || !span_skip(&rest, ".") || !span_take_number(&rest, &step))
        return ID_NAMED_STEP;
    if (rest.start < rest.end)
        return is_exponent(rest) ? ID_OTHER : ID_NAMED_STEP;
    return step == 0 ? ID_DECIMAL : ID_STEP;
}

bool ids_is_step(struct reader *reader, struct span id)
{
    struct ids_seen *seen = &reader->ids;
    int64_t number = 0;
    enum id_form form = form_of(id, &number);
    if (form == ID_PLAIN)
        seen->last_job = number;
    seen->named_step |= form == ID_NAMED_STEP;
    if (form != ID_DECIMAL)
        return form == ID_STEP || form == ID_NAMED_STEP;
    if (seen->named_step || (number && number == seen->last_job))
        return true;
    seen->in_doubt = true;
    return false;
}

enum claim { UNCLAIMED, CLAIMED_BY_PLAIN, CLAIMED_BY_DECIMAL };

/* `claims` maps a job's id to its enum claim. A job that it keeps loses the .0. */
static bool keeps_as_job(struct reader *reader, struct trace_job *job, GHashTable *claims)
{
    struct span rest = span_of(job->id), whole;
    span_cut(&rest, ".", &whole);
    const char *id = span_keep(whole, reader->strings);
    enum claim claim = GPOINTER_TO_INT(g_hash_table_lookup(claims, id));
    reader->line = job->line;
    if (reader->ids.named_step || claim == CLAIMED_BY_PLAIN)
        return false;
    if (claim == CLAIMED_BY_DECIMAL) {
        reader_note(reader, NOTE_REPEATED_ID,
                    "the id %s comes again, and may be a step or another run; repeats are skipped "
                    "as steps, which sacct -X leaves out",
                    job->id);
        return false;
    }
    reader_note(reader, NOTE_DECIMAL_IDS,
                "an id such as %s is read as a job's and not a step's, since there is no job %s",
                job->id, id);
    g_hash_table_insert(claims, (char *)id, GINT_TO_POINTER(CLAIMED_BY_DECIMAL));
    job->id = id;
    return true;
}

void ids_settle(struct reader *reader)
{
    struct trace *trace = reader->trace;
    if (!reader->ids.in_doubt)
        return;
    g_autoptr(GHashTable) claims = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t number;
    EACH_TRACE_JOB (job, trace) {
        if (form_of(span_of(job->id), &number) == ID_PLAIN)
            g_hash_table_insert(claims, (char *)job->id, GINT_TO_POINTER(CLAIMED_BY_PLAIN));
    }
    guint kept = 0;
    EACH_TRACE_JOB (job, trace) {
        if (form_of(span_of(job->id), &number) != ID_DECIMAL || keeps_as_job(reader, job, claims))
            g_array_index(trace->jobs, struct trace_job, kept++) = *job;
        else
            trace_skip(trace, SKIP_STEP, job->line);
    }
    g_array_set_size(trace->jobs, kept);
}
