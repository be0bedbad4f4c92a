#include "sched/merge.h"

#include <string.h>

void merge_reorder_first(GPtrArray *lines, GCompareDataFunc compare, void *arg)
{
    void *first = lines->pdata[0];
    guint place = 0;
    /* Most often it stays first, so its neighbour is tried before the middle. */
    for (guint end = lines->len, tried = 1; tried > place && tried < end; tried = (place + end) / 2)
        *(compare(&lines->pdata[tried], &first, arg) < 0 ? &place : &end) = tried;
    memmove(lines->pdata, lines->pdata + 1, place * sizeof first);
    lines->pdata[place] = first;
}
