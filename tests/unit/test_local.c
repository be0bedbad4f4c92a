/* The local provider with real instance processes. No daemon names them, so no slurmd starts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>

#include "base/each.h"
#include "cloud/provider.h"
#include "config/load.h"

#define WAIT_LIMIT_MS (60 * SECOND_MS)

struct fixture {
    char *folder;
    struct config *config;
    struct provider_context context;
    struct provider *provider;
    struct cloud_reply *reply;
};

static void restart(struct fixture *f, int capacity)
{
    if (f->provider)
        f->provider->destroy(f->provider);
    config_free(f->config);
    g_autofree char *path = g_build_filename(f->folder, "freshet.yaml", NULL);
    g_autofree char *text =
        g_strdup_printf("{cluster: lab, state_dir: ., clouds: {here: {provider: local}},"
                        " nodesets: {n: {nodes: 'n[1-9]', cpus: 1, memory: 1G,"
                        " pools: [{name: a, cloud: here, capacity: %d}]}}}",
                        capacity);
    assert_true(g_file_set_contents(path, text, -1, NULL));
    f->config = config_load(path, NULL);
    assert_non_null(f->config);
    f->context.config = f->config;
    f->context.cloud = f->config->clouds->pdata[0];
    f->provider = local_provider_create(&f->context, NULL);
}

static void keep_reply(struct cloud_reply *reply, void *arg)
{
    ((struct fixture *)arg)->reply = reply;
}

/* The instances of the reply, which lasts until the next call. */
static GPtrArray *call(struct fixture *f, struct cloud_request request)
{
    g_clear_pointer(&f->reply, cloud_reply_free);
    request.cloud = f->context.cloud;
    f->provider->call(f->provider, &request, keep_reply, f);
    assert_null(f->reply);
    event_base_dispatch(f->context.events);
    return f->reply->instances;
}

static GPtrArray *launch(struct fixture *f, char *token, int count, int minimum)
{
    const struct nodeset_config *nodeset = f->config->nodesets->pdata[0];
    return call(f, (struct cloud_request){.op = CLOUD_LAUNCH,
                                          .pool = nodeset->pools->pdata[0],
                                          .tags = {.cluster = "lab", .launch = token},
                                          .token = token,
                                          .count = count,
                                          .minimum = minimum});
}

static GPtrArray *list(struct fixture *f, char *cluster)
{
    return call(f, (struct cloud_request){.op = CLOUD_LIST, .tags.cluster = cluster});
}

static struct cloud_instance *ask(struct fixture *f, enum cloud_op op, char *id)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_ptr_array_add(ids, id);
    GPtrArray *found = call(f, (struct cloud_request){.op = op, .ids = ids, .tags.owner = "new"});
    return found->len ? found->pdata[0] : NULL;
}

static char *first_id(const GPtrArray *instances)
{
    return g_strdup(((struct cloud_instance *)instances->pdata[0])->id);
}

static void terminate_and_wait(struct fixture *f, char *id)
{
    int64_t deadline_ms = clock_now().mono_ms + WAIT_LIMIT_MS;
    while (ask(f, CLOUD_TERMINATE, id)->state != CLOUD_STATE_ENDED) {
        assert_true(clock_now().mono_ms < deadline_ms);
        g_usleep(10000);
    }
}

static void remove_tree(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        remove_tree(child);
    }
    g_remove(path);
}

static int set_up(void **state)
{
    struct fixture *f = *state = g_new0(struct fixture, 1);
    f->folder = g_dir_make_tmp("freshet-local-XXXXXX", NULL);
    f->context.events = event_base_new();
    restart(f, 3);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    list(f, "lab");
    struct cloud_reply *all = g_steal_pointer(&f->reply);
    EACH (struct cloud_instance, instance, all->instances)
        terminate_and_wait(f, instance->id);
    cloud_reply_free(all);
    cloud_reply_free(f->reply);
    f->provider->destroy(f->provider);
    event_base_free(f->context.events);
    config_free(f->config);
    remove_tree(f->folder);
    g_free(f->folder);
    g_free(f);
    return 0;
}

static void capacity_and_minimum_decide_a_launch(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(launch(f, "one", 4, 4)->len, 0);
    assert_int_equal(f->reply->error.cause, CAUSE_NO_CAPACITY);
    assert_string_equal(f->reply->error.code, "InsufficientInstanceCapacity");
    assert_int_equal(launch(f, "two", 2, 2)->len, 2);
    assert_int_equal(f->reply->error.cause, CAUSE_NONE);
    assert_int_equal(launch(f, "three", 2, 1)->len, 1);
    assert_int_equal(f->reply->error.cause, CAUSE_NO_CAPACITY);
    restart(f, 1);
    assert_int_equal(launch(f, "four", 1, 1)->len, 0);
    restart(f, 4);
    assert_int_equal(launch(f, "five", 2, 1)->len, 1);
}

static void an_instance_is_found_tagged_and_ended_after_a_restart(void **state)
{
    struct fixture *f = *state;
    g_autofree char *id = first_id(launch(f, "one", 3, 3));
    restart(f, 3);
    ask(f, CLOUD_TAG, id);
    const struct cloud_instance *instance = ask(f, CLOUD_DESCRIBE, id);
    assert_int_equal(instance->state, CLOUD_STATE_RUNNING);
    assert_string_equal(instance->tags.owner, "new");
    assert_string_equal(instance->tags.launch, "one");
    g_autofree char *address = g_strdup(instance->address);
    assert_string_equal(ask(f, CLOUD_FIND, address)->id, id);
    assert_int_equal(f->reply->instances->len, 1);

    terminate_and_wait(f, id);
    assert_null(ask(f, CLOUD_FIND, address));
    assert_int_equal(launch(f, "two", 2, 1)->len, 1);
    assert_int_equal(ask(f, CLOUD_TERMINATE, "../stranger")->state, CLOUD_STATE_NOT_FOUND);
}

int main(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *programs = g_canonicalize_filename("../..", self);
    g_setenv("PATH", programs, TRUE);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(capacity_and_minimum_decide_a_launch),
        TEST(an_instance_is_found_tagged_and_ended_after_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
