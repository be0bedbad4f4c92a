/* Clouds are tried side by side, and the pools of each in turn, to stay within its rate limits. */
#include "daemon/cloud_check.h"

#include <stdio.h>

#include "base/each.h"
#include "cloud/provider.h"
#include "config/load.h"
#include "slurm/conf.h"

struct survey {
    struct event_base *events;
    const struct config *config;
    struct slurm_settings slurm;
    struct problems *problems;
    int unfinished;
};

struct visit {
    struct survey *survey;
    struct provider_context context;
    struct provider *provider;
    GQueue pools; /* those still to try */
    struct cloud_request request;
};

static const char *cure_for(enum cause cause)
{
    switch (cause) {
    case CAUSE_AUTH:
        return "check the credentials and their permissions";
    case CAUSE_BAD_CONFIG:
        return "correct the setting, or create what it names";
    case CAUSE_CLOUD_ERROR:
        return "check the region, the endpoint and the network, and try again";
    case CAUSE_QUOTA:
        return "ask the cloud for a higher quota";
    case CAUSE_OTHER:
        return "allow that for a full check";
    default:
        return "try again later";
    }
}

static void report(const struct visit *visit, const struct cloud_error *error)
{
    const struct cloud_config *cloud = visit->request.cloud;
    const struct pool_config *pool = visit->request.pool;
    g_autofree char *subject =
        pool ? g_strdup_printf("pool %s of nodeset %s", pool->name, pool->nodeset->name)
             : g_strdup_printf("cloud %s", cloud->name);
    const char *message = error->message ? error->message : "";
    g_autofree char *code =
        strstr(message, error->code) ? g_strdup("") : g_strdup_printf(" (%s)", error->code);
    bool lasting = error->cause == CAUSE_AUTH || error->cause == CAUSE_BAD_CONFIG ||
                   error->cause == CAUSE_CLOUD_ERROR;
    (lasting ? problems_error : problems_warning)(
        visit->survey->problems, pool ? pool->line : cloud->line, "%s: %.700s%s; %s", subject,
        message, code, cure_for(error->cause));
}

static void ask(struct visit *visit, const struct pool_config *pool);

/* Whether every pool would only say the same. */
static bool is_hopeless(const struct cloud_request *request, const struct cloud_error *error)
{
    if (error->cause == CAUSE_NONE || error->cause == CAUSE_OTHER)
        return false;
    return request->cloud->provider->checks_tell_scope ? error->scope == SCOPE_CLOUD
                                                       : !request->pool;
}

static void on_reply(struct cloud_reply *reply, void *arg)
{
    struct visit *visit = arg;
    if (reply->error.cause != CAUSE_NONE)
        report(visit, &reply->error);
    bool hopeless = is_hopeless(&visit->request, &reply->error);
    cloud_reply_free(reply);
    if (!hopeless && visit->pools.length > 0)
        ask(visit, g_queue_pop_head(&visit->pools));
    else
        visit->survey->unfinished--;
}

/* With the fields of a real launch, since a policy may depend on its tags. */
static void ask(struct visit *visit, const struct pool_config *pool)
{
    struct survey *survey = visit->survey;
    cloud_request_clear(&visit->request);
    visit->request = (struct cloud_request){
        .op = CLOUD_CHECK,
        .cloud = visit->context.cloud,
        .ids = g_ptr_array_new(),
        .pool = pool,
        .token = g_uuid_string_random(),
        .count = 1,
        .minimum = 1,
    };
    struct cloud_tags tags = {survey->config->cluster, survey->slurm.owner,
                              pool ? pool->nodeset->name : NULL, pool ? pool->name : NULL,
                              pool ? "0" : NULL};
    cloud_tags_copy(&visit->request.tags, &tags);
    provider_call(visit->provider, &visit->request, on_reply, visit);
}

static void visit_free(void *data)
{
    struct visit *visit = data;
    provider_destroy(visit->provider);
    cloud_request_clear(&visit->request);
    g_queue_clear(&visit->pools);
    g_free(visit);
}

static struct visit *visit_start(struct survey *survey, const struct cloud_config *cloud)
{
    struct visit *visit = g_new0(struct visit, 1);
    visit->survey = survey;
    visit->context =
        (struct provider_context){survey->events, survey->config, cloud, survey->slurm.controller};
    struct error err;
    visit->provider = provider_create(&visit->context, &err);
    if (!visit->provider) {
        problems_error(survey->problems, cloud->line, "%s", err.text);
        return visit;
    }
    EACH (const struct nodeset_config, nodeset, survey->config->nodesets) {
        EACH (struct pool_config, pool, nodeset->pools) {
            if (pool->cloud == cloud)
                g_queue_push_tail(&visit->pools, pool);
        }
    }
    survey->unfinished++;
    ask(visit, NULL);
    return visit;
}

/* The clouds can be tried before there is a slurm.conf. */
static void read_slurm_settings(struct survey *survey)
{
    struct slurm_conf *conf = slurm_conf_load(survey->config->slurm.conf, NULL);
    if (!conf || slurm_conf_settings(conf, &survey->slurm, NULL) < 0)
        g_strlcpy(survey->slurm.owner, "unknown", sizeof survey->slurm.owner);
    slurm_conf_free(conf);
}

static void visit_clouds(struct survey *survey)
{
    g_autoptr(GPtrArray) visits = g_ptr_array_new_with_free_func(visit_free);
    EACH (const struct cloud_config, cloud, survey->config->clouds) {
        if (!cloud->provider->on_this_machine)
            g_ptr_array_add(visits, visit_start(survey, cloud));
    }
    while (survey->unfinished > 0) {
        int result = event_base_loop(survey->events, EVLOOP_ONCE);
        g_assert(result == 0 || survey->unfinished == 0);
    }
}

int cloud_check_run(const char *config_given, struct error *err)
{
    g_autofree char *path = config_locate(config_given);
    struct config *config = config_load(path, err);
    if (!config)
        return -1;
    struct survey survey = {event_base_new(), config, .problems = problems_new()};
    survey.problems->file = config->path;
    read_slurm_settings(&survey);
    visit_clouds(&survey);
    json_auto_t *report = problems_json(survey.problems);
    json_dumpf(report, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    problems_free(survey.problems);
    event_base_free(survey.events);
    config_free(config);
    return 0;
}
