#include "sim/whatif/bills.h"

#include "base/each.h"

/* The model cloud confirms an end at once. A real one has only begun, and the daemon counts the
 * instance until it has asked again, which is this much later at the soonest. */
#define SHUTDOWN_MS (5 * SECOND_MS)

struct bill {
    struct life life; /* it ends at NEVER_MS while it lasts */
    GArray *stays;    /* struct stay: the times at which it ran any job; or NULL */
};

struct bills {
    const struct world *world;
    GArray *all;                          /* struct bill, beside the cloud's instances */
    const struct model_instance **in_use; /* for each node: the instance that runs its jobs */
};

static void bill_clear(void *data)
{
    g_clear_pointer(&((struct bill *)data)->stays, g_array_unref);
}

struct bills *bills_new(const struct world *world)
{
    struct bills *bills = g_new(struct bills, 1);
    *bills = (struct bills){world, g_array_new(FALSE, TRUE, sizeof(struct bill)),
                            g_new0(const struct model_instance *, world->slurm->nodes->len)};
    g_array_set_clear_func(bills->all, bill_clear);
    return bills;
}

void bills_free(struct bills *bills)
{
    g_array_unref(bills->all);
    g_free(bills->in_use);
    g_free(bills);
}

static struct bill *bill_of(struct bills *bills, const struct model_instance *instance)
{
    if (bills->all->len <= instance->index)
        g_array_set_size(bills->all, instance->index + 1);
    return &g_array_index(bills->all, struct bill, instance->index);
}

static int64_t wall_ms(const struct bills *bills)
{
    return timeline_moment(bills->world->timeline).wall_ms;
}

/* No price moves in a replay, so a row has no past ones. */
void bills_note_rows(struct bills *bills, const GPtrArray *rows)
{
    EACH (const struct row, row, rows) {
        if (row->kind != ROW_INSTANCE || row->deleted)
            continue;
        const struct instance_row *instance = &row->as.instance;
        struct life *life =
            &bill_of(bills, model_cloud_find(bills->world->cloud, instance->id))->life;
        life->price_micros = MAX(instance->price_micros, 0);
        life->period =
            (struct period){instance->launched_ms,
                            instance->ended_ms ? instance->ended_ms + SHUTDOWN_MS : NEVER_MS};
    }
}

/* The engine may hear of it only later. */
void bills_note_registration(struct bills *bills, const struct model_instance *instance)
{
    bill_of(bills, instance)->life.ready_ms = wall_ms(bills);
}

void bills_note_node(struct bills *bills, const struct model_node *node)
{
    const struct model_instance **in_use = &bills->in_use[node->index];
    if (*in_use && node->running_jobs == 0) {
        GArray *stays = bill_of(bills, g_steal_pointer(in_use))->stays;
        g_array_index(stays, struct stay, stays->len - 1).period.end_ms = wall_ms(bills);
    } else if (!*in_use && node->running_jobs > 0 && node->instance) {
        *in_use = node->instance;
        struct bill *bill = bill_of(bills, *in_use);
        struct stay stay = {{wall_ms(bills), NEVER_MS}};
        if (!bill->stays)
            bill->stays = g_array_sized_new(FALSE, FALSE, sizeof stay, 1);
        g_array_append_val(bill->stays, stay);
    }
}

void bills_add_up(const struct bills *bills, struct period jobs, int64_t until_ms,
                  struct whatif_result *result)
{
    for (guint i = 0; i < bills->all->len; i++) {
        const struct bill *bill = &g_array_index(bills->all, struct bill, i);
        struct life life = bill->life;
        if (life.period.end_ms > until_ms)
            life.period.end_ms = jobs.end_ms;
        if (life.period.end_ms <= MAX(life.period.start_ms, jobs.start_ms))
            continue;
        int64_t micros[LIFE_PARTS];
        ledger_split(&life, (struct period){jobs.start_ms, NEVER_MS},
                     bill->stays ? (struct stay *)(void *)bill->stays->data : NULL,
                     bill->stays ? bill->stays->len : 0, micros);
        result->booting_micros += micros[LIFE_BOOTING] + micros[LIFE_DISCARDED];
        result->running_micros += micros[LIFE_RUNNING];
        result->idle_micros += micros[LIFE_IDLE];
        result->instances++;
    }
}
