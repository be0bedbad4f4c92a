/* Walks through the pages of one answer, up to a limit. */
#pragma once

#include "contract/cloud_io.h"

struct paging {
    /* Sends the request for a page, whose handler ends with paging_turn(). The first has no token.
     */
    void (*ask)(void *arg, const char *token);
    /* After the last page, or the first error. */
    void (*then)(void *arg, const struct cloud_error *error);
    void *arg;
    int pages;
};

void paging_begin(struct paging *paging, struct paging plan);
/* `error` may be NULL. So may `token`, or be empty, on the last page. */
void paging_turn(struct paging *paging, const struct cloud_error *error, const char *token);
