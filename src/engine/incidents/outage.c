/* What stops the whole cluster: Slurm or a cloud that cannot be read, and the month's budget. */
#include "base/units.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/slurm/slurm.h"

#define UNREADABLE_MS (10 * MINUTE_MS)
#define READABLE_MS MINUTE_MS
#define BUDGET_LOW_PERCENT 90
#define CENT_MICROS 10000

static void look_at_reads(struct engine *engine, struct topic topic, const char *error,
                          bool answered)
{
    if (error)
        incident_present(engine, topic, (struct trouble){.delay_ms = UNREADABLE_MS},
                         "%s has not been readable for %d minutes: %s",
                         topic.cloud ? topic.cloud->config->name : "Slurm",
                         (int)(UNREADABLE_MS / MINUTE_MS), error);
    else if (answered)
        incident_absent(engine, topic, READABLE_MS,
                        topic.cloud ? "can be read again" : "Slurm can be read again");
    else
        incident_unknown(engine, topic);
}

static void look_at_budget(struct engine *engine)
{
    struct topic low = {"budget-low"}, spent = {"budget-spent"};
    int64_t cap = engine->config->budget.per_month_micros;
    int64_t used = engine->spending->month_spent_micros;
    if (cap == PRICE_UNSET || used < cap / 100 * BUDGET_LOW_PERCENT) {
        incident_absent(engine, spent, 0, "the month's budget allows launches again");
        incident_absent(engine, low, 0, "the month's budget is no longer near its end");
        return;
    }
    g_autofree char *cap_text = units_format_money(cap);
    g_autofree char *used_text = units_format_money(used / CENT_MICROS * CENT_MICROS);
    if (spending_month_is_over(engine)) {
        incident_unknown(engine, low);
        incident_present(engine, spent, (struct trouble){0},
                         "this month's budget of %s is spent; nothing is launched until next "
                         "month (UTC), unless budget.per_month is raised",
                         cap_text);
        return;
    }
    incident_absent(engine, spent, 0, "the month's budget allows launches again");
    incident_present(engine, low, (struct trouble){0},
                     "%s of this month's budget of %s is spent; launches stop when all of it is",
                     used_text, cap_text);
}

void outage_find(struct engine *engine)
{
    look_at_reads(engine, (struct topic){"slurm-unreadable"}, engine->slurm->error,
                  engine->slurm->view != NULL);
    EACH (const struct cloud, cloud, engine->clouds)
        look_at_reads(engine, (struct topic){"cloud-unreadable", cloud}, cloud->list_error,
                      cloud->listings > 0);
    look_at_budget(engine);
}
