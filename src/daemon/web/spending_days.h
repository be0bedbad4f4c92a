/* What the instances cost on each day of this month (UTC). The history is added up a batch at a
 * time, and only while someone looks. */
#pragma once

#include "daemon/parts.h"

struct spending_days;

struct spending_days *spending_days_create(struct daemon *daemon);
void spending_days_destroy(struct spending_days *days);

/* [{"start", "spent"}] for each day, with null for those to come. Null while that is not known.
 * `month_spent` is the budget's figure, by which today's follows between two sums. */
json_t *spending_days_json(struct spending_days *days, double month_spent);
