#include "contract/output.h"

#include <inttypes.h>
#include <string.h>

#include "contract/slurm_face.h"

#define MAX_WIDTH 10               /* as in Slurm */
#define SLURM_NO_TASK 4294967294LL /* its %a outside an array */

/* Steps from a % to its letter, over a width as in %3a. */
static const char *skip_width(const char *percent, int *width)
{
    const char *at = percent + 1;
    for (*width = 0; g_ascii_isdigit(*at); at++)
        *width = MIN(*width * 10 + *at - '0', MAX_WIDTH);
    return at;
}

int output_check(const char *pattern, struct error *err)
{
    if (!*pattern)
        return error_set(err, ERROR_INVALID, "the output's name is empty");
    int width;
    for (const char *at = pattern; (at = strchr(at, '%')); at++) {
        at = skip_width(at, &width);
        if (!*at || !strchr("jAaxu%", *at))
            return error_set(err, ERROR_INVALID,
                             "in the output's name, %% must begin %%j, %%A, %%a, %%x, %%u or %%%%");
    }
    return 0;
}

int output_check_submission(const struct submission_row *submission, struct error *err)
{
    const char *const patterns[] = {submission->output, submission->error, submission->input};
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        if (patterns[i] && !(submission->sbatch && *patterns[i]) &&
            output_check(patterns[i], err) < 0)
            return -1;
    }
    return 0;
}

/* False for a letter that stands for nothing. */
static bool expand_own(GString *path, char letter, int width,
                       const struct submission_row *submission, int task)
{
    if (letter == 'j' || letter == 'A') {
        struct job_name name = {submission->id, letter == 'j' ? task : NO_TASK};
        g_string_append(path, job_label(name).text);
    } else if (letter == 'a') {
        g_string_append_printf(path, "%0*d", width, MAX(task, 0));
    } else if (letter == 'x' || letter == 'u') {
        g_string_append(path, letter == 'x' ? submission->name : submission->user);
    } else if (letter == '%') {
        g_string_append_c(path, '%');
    } else {
        return false;
    }
    return true;
}

static bool expand_as_slurm(GString *path, char letter, int width,
                            const struct submission_row *submission, int task)
{
    switch (letter) {
    case 'A':
    case 'J':
    case 'j':
        g_string_append_printf(
            path, "%0*" PRId64, width,
            slurm_face_number((struct job_name){submission->id, letter == 'A' ? NO_TASK : task}));
        return true;
    case 'a':
        g_string_append_printf(path, "%0*lld", width, task == NO_TASK ? SLURM_NO_TASK : task);
        return true;
    case 'b':
        g_string_append_printf(path, "%0*lld", width,
                               (task == NO_TASK ? SLURM_NO_TASK : task) % 10);
        return true;
    case 'n':
    case 't':
        g_string_append_printf(path, "%0*d", width, 0);
        return true;
    case 'N':
        g_string_append_len(path, g_get_host_name(), (gssize)strcspn(g_get_host_name(), "."));
        return true;
    case 's':
        g_string_append(path, "batch");
        return true;
    default:
        return expand_own(path, letter, width, submission, task);
    }
}

/* For Slurm, a backslash anywhere makes all of the pattern plain text. */
static void append_unescaped(GString *path, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '\\' || at[1] == '\\')
            g_string_append_c(path, *at == '\\' ? *at++ : *at);
    }
}

char *output_expand(const struct submission_row *submission, const char *pattern, int task)
{
    if (!pattern)
        return NULL;
    GString *path = g_string_new(*pattern == '/' ? NULL : submission->directory);
    if (path->len > 0 && path->str[path->len - 1] != '/')
        g_string_append_c(path, '/');
    if (submission->sbatch && strchr(pattern, '\\')) {
        append_unescaped(path, pattern);
        return g_string_free(path, FALSE);
    }
    for (const char *at = pattern; *at; at++) {
        int width = 0;
        const char *letter = *at == '%' ? skip_width(at, &width) : NULL;
        if (letter && (submission->sbatch ? expand_as_slurm : expand_own)(path, *letter, width,
                                                                          submission, task))
            at = letter;
        else
            g_string_append_c(path, *at);
    }
    return g_string_free(path, FALSE);
}

char *output_path(const struct submission_row *submission, int task)
{
    return output_expand(submission, submission->output, task);
}

bool output_pattern_is_shared(const struct submission_row *submission, const char *pattern)
{
    struct submission_row next = *submission;
    next.id++;
    g_autofree char *own = output_expand(submission, pattern, 0);
    g_autofree char *other_job = output_expand(&next, pattern, 0);
    /* With %b, only every tenth task has the same file. */
    g_autofree char *other_task = output_expand(submission, pattern, 10);
    return g_str_equal(own, other_job) || (submission->count > 1 && g_str_equal(own, other_task));
}

bool output_is_shared(const struct submission_row *submission)
{
    return output_pattern_is_shared(submission, submission->output);
}
