/* Clouds are asked side by side, and the pools of each in turn, to stay within its rate limits. */
#include "daemon/inquiry/inquiry.h"

#include "base/each.h"
#include "cloud/provider.h"
#include "cloud/token.h"
#include "slurm/conf.h"

#define THROTTLED_TRIES 4
#define FIRST_BACKOFF_MS (SECOND_MS / 2)

struct inquiry {
    const struct config *config;
    struct slurm_settings slurm;
    GHashTable *replies[CLOUD_OPS]; /* a pool or cloud -> struct cloud_reply */
    int unfinished;
};

struct question {
    enum cloud_op op;
    const struct pool_config *pool; /* NULL for the cloud's own check */
};

struct visit {
    struct inquiry *inquiry;
    struct provider_context context;
    struct provider *provider;
    GArray *questions;
    guint next;
    bool given_up[CLOUD_OPS];
    struct cloud_request request;
    int throttled; /* times that the present question was */
    struct event *again;
};

/* Whether every pool would only say the same, whatever it is asked. */
static bool is_hopeless(const struct cloud_request *request, const struct cloud_error *error)
{
    if (error->cause == CAUSE_NONE || error->cause == CAUSE_OTHER || request->op > CLOUD_TYPES)
        return false;
    if (request->op == CLOUD_CHECK && !request->cloud->provider->checks_tell_scope)
        return !request->pool;
    return error->scope == SCOPE_CLOUD || g_str_equal(error->code, NO_CREDENTIALS);
}

static void ask_next(struct visit *visit);

static void on_reply(struct cloud_reply *reply, void *arg)
{
    struct visit *visit = arg;
    const struct cloud_request *request = &visit->request;
    enum cause cause = reply->error.cause;
    if (cause == CAUSE_THROTTLED && request->op != CLOUD_CHECK &&
        ++visit->throttled < THROTTLED_TRIES) {
        struct timeval wait = clock_timeval(FIRST_BACKOFF_MS << (visit->throttled - 1));
        evtimer_add(visit->again, &wait);
        cloud_reply_free(reply);
        return;
    }
    void *subject = request->pool ? (void *)request->pool : (void *)request->cloud;
    g_hash_table_insert(visit->inquiry->replies[request->op], subject, reply);
    /* Prices and quotas have services and permissions of their own. */
    visit->given_up[request->op] = request->op > CLOUD_TYPES && request->op != CLOUD_RESERVATION &&
                                   (cause == CAUSE_AUTH || cause == CAUSE_CLOUD_ERROR);
    if (is_hopeless(request, &reply->error))
        visit->next = visit->questions->len;
    ask_next(visit);
}

static void on_again(evutil_socket_t socket G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct visit *visit = arg;
    provider_call(visit->provider, &visit->request, on_reply, visit);
}

/* With the fields of a real launch, since a policy may depend on its tags. */
static void ask(struct visit *visit, const struct question *question)
{
    const struct inquiry *inquiry = visit->inquiry;
    const struct pool_config *pool = question->pool;
    cloud_request_clear(&visit->request);
    visit->request = (struct cloud_request){
        .op = question->op,
        .cloud = visit->context.cloud,
        .ids = g_ptr_array_new(),
        .pool = pool,
        .token = g_uuid_string_random(),
        .count = 1,
        .minimum = 1,
    };
    struct cloud_tags tags = {inquiry->config->cluster, (char *)inquiry->slurm.owner,
                              pool ? pool->nodeset->name : NULL, pool ? pool->name : NULL,
                              pool ? "0" : NULL};
    cloud_tags_copy(&visit->request.tags, &tags);
    visit->throttled = 0;
    provider_call(visit->provider, &visit->request, on_reply, visit);
}

/* Prices and quotas go by type. To ask without one would fail, and pass for the service's refusal.
 */
static bool lacks_types(const struct inquiry *inquiry, const struct question *question)
{
    const struct cloud_reply *types = inquiry_reply(inquiry, CLOUD_TYPES, question->pool);
    return types && types->types->len == 0 && question->op != CLOUD_RESERVATION;
}

static void ask_next(struct visit *visit)
{
    while (visit->next < visit->questions->len) {
        const struct question *question =
            &g_array_index(visit->questions, struct question, visit->next++);
        if (!visit->given_up[question->op] && !lacks_types(visit->inquiry, question)) {
            ask(visit, question);
            return;
        }
    }
    visit->inquiry->unfinished--;
}

static void visit_free(void *data)
{
    struct visit *visit = data;
    provider_destroy(visit->provider);
    cloud_request_clear(&visit->request);
    g_array_unref(visit->questions);
    event_free(visit->again);
    g_free(visit);
}

static GArray *list_questions(const struct config *config, const struct cloud_config *cloud,
                              inquiry_filter wanted, bool checks_cloud)
{
    GArray *questions = g_array_new(FALSE, FALSE, sizeof(struct question));
    if (checks_cloud)
        g_array_append_vals(questions, &(struct question){CLOUD_CHECK}, 1);
    for (enum cloud_op op = CLOUD_CHECK; op <= CLOUD_RESERVATION; op++) {
        EACH (const struct nodeset_config, nodeset, config->nodesets) {
            EACH (const struct pool_config, pool, nodeset->pools) {
                if (pool->cloud == cloud && cloud_op_suits(op, pool) && wanted(op, pool))
                    g_array_append_vals(questions, &(struct question){op, pool}, 1);
            }
        }
    }
    return questions;
}

/* Takes `questions`. */
static struct visit *visit_start(struct inquiry *inquiry, struct event_base *events,
                                 const struct cloud_config *cloud, GArray *questions,
                                 struct problems *problems)
{
    struct visit *visit = g_new(struct visit, 1);
    *visit = (struct visit){inquiry,
                            {events, inquiry->config, cloud, inquiry->slurm.controller},
                            .questions = questions,
                            .again = evtimer_new(events, on_again, visit)};
    struct error err;
    visit->provider = provider_create(&visit->context, &err);
    if (visit->provider) {
        inquiry->unfinished++;
        ask_next(visit);
    } else {
        problems_error(problems, cloud->line, "%s", err.text);
    }
    return visit;
}

/* The clouds can be asked before there is a slurm.conf. */
static void read_slurm_settings(struct inquiry *inquiry)
{
    struct slurm_conf *conf = slurm_conf_load(inquiry->config->slurm.conf, NULL);
    if (!conf || slurm_conf_settings(conf, &inquiry->slurm, NULL) < 0)
        g_strlcpy(inquiry->slurm.owner, "unknown", sizeof inquiry->slurm.owner);
    slurm_conf_free(conf);
}

struct inquiry *inquiry_run(const struct config *config, inquiry_filter wanted, bool checks_clouds,
                            struct problems *problems)
{
    struct inquiry *inquiry = g_new0(struct inquiry, 1);
    inquiry->config = config;
    for (enum cloud_op op = 0; op < CLOUD_OPS; op++)
        inquiry->replies[op] =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cloud_reply_free);
    read_slurm_settings(inquiry);
    struct event_base *events = event_base_new();
    GPtrArray *visits = g_ptr_array_new_with_free_func(visit_free);
    EACH (const struct cloud_config, cloud, config->clouds) {
        if (!cloud->provider->on_this_machine)
            g_ptr_array_add(visits,
                            visit_start(inquiry, events, cloud,
                                        list_questions(config, cloud, wanted, checks_clouds),
                                        problems));
    }
    while (inquiry->unfinished > 0) {
        int result = event_base_loop(events, EVLOOP_ONCE);
        g_assert(result == 0 || inquiry->unfinished == 0);
    }
    g_ptr_array_unref(visits);
    event_base_free(events);
    return inquiry;
}

void inquiry_free(struct inquiry *inquiry)
{
    for (enum cloud_op op = 0; op < CLOUD_OPS; op++)
        g_hash_table_unref(inquiry->replies[op]);
    g_free(inquiry);
}

const struct cloud_reply *inquiry_reply(const struct inquiry *inquiry, enum cloud_op op,
                                        const void *subject)
{
    return g_hash_table_lookup(inquiry->replies[op], subject);
}
