/* What is wrong with a configuration, collected so that it can all be shown at once. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define PROBLEMS_MAX 1000 /* of each severity; later ones are only counted */

enum severity { SEVERITY_ERROR, SEVERITY_WARNING };

struct problem {
    enum severity severity;
    char *file;
    int line;      /* 0 for the file as a whole */
    char *message; /* one printable line, with the cure */
    bool is_advice;
};

struct problems {
    GPtrArray *list; /* struct problem * */
    int error_count;
    int warning_count;
    int reports;      /* of both, with the repeats that neither count has */
    const char *file; /* what new problems are about; set by whoever is about to add some */
};

struct problems *problems_new(void);
void problems_free(struct problems *problems);

void problems_error(struct problems *problems, int line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void problems_warning(struct problems *problems, int line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* A warning of something that may be meant, or does little harm. `freshet status` leaves it out. */
void problems_advice(struct problems *problems, int line, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Whether there is a problem at this line already. */
bool problems_mention(const struct problems *problems, const char *file, int line);
/* By file, then line. */
void problems_sort(struct problems *problems);

/* "FILE:LINE" or "FILE", printable. The caller frees it. */
char *problem_place(const struct problem *problem);
const char *severity_name(enum severity severity);
/* {"problems": [{"severity", "file", "line", "message"}]}, with null for no line. */
json_t *problems_json(const struct problems *problems);

/* "did you mean x?" if one of `choices` (char *) is close to `word`, else "use a, b or c". The
 * caller frees it. */
char *problems_suggest(const char *word, const GPtrArray *choices);
