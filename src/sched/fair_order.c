#include "sched/fair_order.h"

#include <glib.h>

/* The largest part that the user holds, and has lately held, of any one resource. */
static double share_of(const struct fair_user *user, struct fair_amount total)
{
    double cores = ((double)user->held.cores + user->recent.cores) / (double)MAX(total.cores, 1);
    double gpus = ((double)user->held.gpus + user->recent.gpus) / (double)MAX(total.gpus, 1);
    double memory = ((double)user->held.memory_mib + user->recent.memory_mib) /
                    (double)MAX(total.memory_mib, 1);
    return MAX(cores, MAX(gpus, memory));
}

int fair_order_compare(struct fair_user a, struct fair_user b, struct fair_amount total)
{
    double lead = share_of(&a, total) - share_of(&b, total);
    if (lead != 0)
        return lead > 0 ? 1 : -1;
    /* Among equals, as where one job fills the machine, users take turns. */
    return (a.last_turn > b.last_turn) - (a.last_turn < b.last_turn);
}
