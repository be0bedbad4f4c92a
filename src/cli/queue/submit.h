/* The steps of `freshet submit`, which `freshet run` shares. */
#pragma once

#include "cli/queue/submit_options.h"

struct submit_form {
    json_t *request;
    char *texts[SUBMIT_TEXTS];
};

typedef struct submit_form submit_form_t;

void submit_form_clear(struct submit_form *form);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(submit_form_t, submit_form_clear)

/* For a form whose options are parsed: adds the command and this process's surroundings to its
 * request, and loads the configuration. Returns an exit status. */
int submit_form_complete(struct submit_form *form, struct invocation *invocation);
/* The daemon's answer, with the job's "id"; or NULL with the error set. */
json_t *submit_form_send(const struct submit_form *form, struct invocation *invocation);
