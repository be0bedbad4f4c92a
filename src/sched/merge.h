/* For a walk through all users' lines, in time that hardly grows with the number of users. */
#pragma once

#include <glib.h>

/* `lines` was sorted by g_ptr_array_sort_with_data(), and the first has since moved on to its next
 * job. Puts that one where it now belongs. */
void merge_reorder_first(GPtrArray *lines, GCompareDataFunc compare, void *arg);
