#include "cloud/paging.h"

#define MAX_PAGES 2000

void paging_begin(struct paging *paging, struct paging plan)
{
    *paging = plan;
    paging->ask(paging->arg, NULL);
}

void paging_turn(struct paging *paging, const struct cloud_error *error, const char *token)
{
    static const struct cloud_error endless = {CAUSE_CLOUD_ERROR, .code = "TooManyPages",
                                               .message = "the listing does not end"};
    if (error || !token || !*token)
        paging->then(paging->arg, error);
    else if (++paging->pages == MAX_PAGES)
        paging->then(paging->arg, &endless);
    else
        paging->ask(paging->arg, token);
}
