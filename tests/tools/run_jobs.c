/* Drives the job runner as the daemon does: run_jobs STATE_DIR [USER [CONFIG]].
 * It reads JSON commands from stdin, with nothing between them, and prints a JSON line for each
 * job's end. */
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#include "base/protocol.h"
#include "config/queue.h"
#include "machine/inventory.h"
#include "machine/runner.h"

struct driver {
    struct event_base *events;
    struct runner *runner;
};

static void print_line(json_t *value)
{
    json_dumpf(value, stdout, 0);
    puts("");
    fflush(stdout);
    json_decref(value);
}

static void on_end(const char *id, const struct run_end *end, void *arg G_GNUC_UNUSED)
{
    const char *const kinds[] = {"exited",      "signalled", "timed-out",  "cancelled",
                                 "not-started", "lost",      "never-begun"};
    print_line(json_pack("{ss ss si ss? sI}", "id", id, "kind", kinds[end->kind], "status",
                         end->status, "detail", end->detail, "ended_ms",
                         (json_int_t)end->ended_ms));
}

static const char **texts(const json_t *command, const char *key)
{
    const json_t *list = json_object_get(command, key);
    const char **all = g_new0(const char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        all[i] = json_string_value(json_array_get(list, i));
    return all;
}

static void start(struct runner *runner, const json_t *command)
{
    g_autofree const char **argv = texts(command, "argv");
    g_autofree const char **environment = texts(command, "environment");
    gid_t group = (gid_t)protocol_get_integer(command, "group");
    runner_start(runner,
                 &(struct run_spec){
                     .id = protocol_get_text(command, "id"),
                     .uid = (uid_t)protocol_get_integer(command, "uid"),
                     .gid = (gid_t)protocol_get_integer(command, "gid"),
                     .groups = &group,
                     .group_count = json_object_get(command, "group") ? 1 : 0,
                     .directory = protocol_get_text(command, "directory"),
                     .umask = (mode_t)protocol_get_integer(command, "umask"),
                     .argv = argv,
                     .environment = environment,
                     .output = protocol_get_text(command, "output"),
                     .cpus = protocol_get_text(command, "cpus"),
                     .memory_mib = protocol_get_integer(command, "memory_mib"),
                     .time_ms = protocol_get_integer(command, "time_ms"),
                     .warning_signal = (int)protocol_get_integer(command, "warning_signal"),
                     .warning_before_ms = protocol_get_integer(command, "warning_before_ms"),
                 });
}

static void print_inventory(void)
{
    struct config config = {0};
    queue_config_init(&config.queue);
    struct inventory *inventory = inventory_load(&config, NULL);
    print_line(inventory_json(inventory));
    inventory_free(inventory);
    queue_config_clear(&config.queue);
}

static void obey(struct runner *runner, const json_t *command)
{
    const char *verb = protocol_get_text(command, "verb"), *id = protocol_get_text(command, "id");
    const char *boot_id = protocol_get_text(command, "boot_id");
    if (g_str_equal(verb, "start"))
        start(runner, command);
    else if (g_str_equal(verb, "adopt"))
        runner_adopt(runner, id, boot_id ? boot_id : runner_boot_id(runner));
    else if (g_str_equal(verb, "cancel"))
        runner_cancel(runner, id);
    else if (g_str_equal(verb, "retime"))
        runner_retime(runner, id, protocol_get_integer(command, "time_ms"));
    else if (g_str_equal(verb, "signal"))
        runner_signal(runner, id, (int)protocol_get_integer(command, "signal"),
                      json_is_true(json_object_get(command, "leader_only")));
    else if (g_str_equal(verb, "forget"))
        runner_forget(runner, id);
    else if (g_str_equal(verb, "inventory"))
        print_inventory();
    else
        runner_forget_others(runner);
}

static void on_input(evutil_socket_t file, short what G_GNUC_UNUSED, void *arg)
{
    struct driver *driver = arg;
    json_auto_t *command = json_loadfd(file, JSON_DISABLE_EOF_CHECK, NULL);
    if (command)
        obey(driver->runner, command);
    else
        event_base_loopbreak(driver->events);
}

int main(int argc, char **argv)
{
    struct error err;
    struct config config = {
        .state_dir = argv[1], .user = argv[2], .path = argc > 3 ? argv[3] : NULL};
    struct spawner *spawner = config.user ? spawner_start(&config, &err) : NULL;
    struct driver driver = {event_base_new()};
    if (spawner || !config.user)
        driver.runner = runner_create(driver.events, config.state_dir, spawner, on_end, NULL, &err);
    if (driver.runner) {
        struct event *input =
            event_new(driver.events, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, &driver);
        event_add(input, NULL);
        event_base_dispatch(driver.events);
        event_free(input);
    } else {
        fprintf(stderr, "%s\n", err.text);
    }
    int status = driver.runner ? EXIT_SUCCESS : EXIT_FAILURE;
    runner_destroy(driver.runner);
    spawner_stop(spawner);
    event_base_free(driver.events);
    return status;
}
