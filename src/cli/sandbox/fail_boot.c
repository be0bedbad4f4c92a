#include "cli/sandbox/fail_boot.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "cli/client.h"
#include "cli/sandbox/files.h"
#include "cli/sandbox/paths.h"
#include "config/load.h"

#define REPORT_TIMEOUT_S 5
#define REPORT_PAUSE_MS 500
#define HTTP_ACCEPTED 202
#define MOUNT_STATUS "32"

static const char OUTPUT[] =
    "+ mount -t nfs files.example:/home /home\n"
    "mount.nfs: access denied by server while mounting files.example:/home\n";

/* It exists while the nodeset's boots are to fail. */
static char *switch_path(const struct nodeset_config *nodeset)
{
    return g_strconcat(SANDBOX_DIR "/fail-boot.", nodeset->name, NULL);
}

static int set_switch(const struct config *config, const char *name, bool on, struct error *err)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (!g_str_equal(nodeset->name, name))
            continue;
        g_autofree char *path = switch_path(nodeset);
        if (on)
            return sandbox_file_write(path, "", 0644, err);
        if (unlink(path) < 0 && errno != ENOENT)
            return error_set(err, ERROR_SYSTEM, "%s: %s", path, g_strerror(errno));
        return 0;
    }
    return error_set(err, ERROR_NOT_FOUND, "the sandbox has no nodeset '%s'", name);
}

int fail_boot_switch(struct invocation *invocation)
{
    char **operands = invocation->operands;
    struct error *err = &invocation->error;
    if (g_strv_length(operands) != 3 ||
        !(g_str_equal(operands[2], "on") || g_str_equal(operands[2], "off"))) {
        error_set(err, ERROR_INVALID, "expected: fail-boot NODESET on|off");
        return EXIT_USAGE;
    }
    if (access(SANDBOX_CONFIG, F_OK) < 0) {
        error_set(err, ERROR_NOT_FOUND, "'sandbox fail-boot' works only inside a sandbox");
        return EXIT_FAILED;
    }
    invocation->config = config_load(SANDBOX_CONFIG, err);
    if (!invocation->config ||
        set_switch(invocation->config, operands[1], g_str_equal(operands[2], "on"), err) < 0)
        return EXIT_FAILED;
    return EXIT_DONE;
}

static bool is_staged(const struct config *config, const char *node)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        g_autofree char *path = switch_path(nodeset);
        if (access(path, F_OK) == 0 &&
            g_ptr_array_find_with_equal_func(nodeset->nodes, node, g_str_equal, NULL))
            return true;
    }
    return false;
}

/* NULL while freshetd does not answer. */
static char *own_address(const struct config *config, const char *id)
{
    json_auto_t *request = json_pack("{s:s}", "request", "instances");
    json_auto_t *instances = json_array();
    struct question question = {request, .on_item = client_collect, .arg = instances};
    json_decref(client_ask(config, &question, &(struct error){0}));
    size_t i;
    const json_t *instance;
    json_array_foreach (instances, i, instance) {
        if (g_strcmp0(protocol_get_text(instance, "id"), id) == 0)
            return g_strdup(protocol_get_text(instance, "address"));
    }
    return NULL;
}

struct exchange {
    struct event_base *events;
    int status;
};

static void take_status(struct evhttp_request *answer, void *arg)
{
    struct exchange *exchange = arg;
    exchange->status = answer ? evhttp_request_get_response_code(answer) : 0;
    event_base_loopexit(exchange->events, NULL);
}

/* Returns whether it is to be sent again. */
static bool send_report(const struct config *config, const char *id)
{
    g_autofree char *address = own_address(config, id);
    g_autofree char *host = NULL;
    int port = 0;
    if (!address ||
        !g_uri_split_network("http://" SANDBOX_BOOT_LISTEN, 0, NULL, &host, &port, NULL))
        return true;
    struct exchange exchange = {event_base_new()};
    struct evhttp_connection *connection =
        evhttp_connection_base_new(exchange.events, NULL, host, (ev_uint16_t)port);
    evhttp_connection_set_timeout(connection, REPORT_TIMEOUT_S);
    evhttp_connection_set_local_address(connection, address);
    struct evhttp_request *request = evhttp_request_new(take_status, &exchange);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", SANDBOX_BOOT_LISTEN);
    evhttp_add_header(headers, "Freshet-Step", "setup");
    evhttp_add_header(headers, "Freshet-Status", MOUNT_STATUS);
    evbuffer_add(evhttp_request_get_output_buffer(request), OUTPUT, strlen(OUTPUT));
    g_autofree char *target = g_strconcat("/v1/failed?instance=", id, NULL);
    if (evhttp_make_request(connection, request, EVHTTP_REQ_POST, target) == 0)
        event_base_dispatch(exchange.events);
    evhttp_connection_free(connection);
    event_base_free(exchange.events);
    return exchange.status == 0 || exchange.status == HTTP_ACCEPTED ||
           exchange.status == HTTP_SERVUNAVAIL;
}

bool fail_boot_if_staged(const char *config_path, const char *id, const char *node)
{
    if (!g_str_equal(config_path, SANDBOX_CONFIG))
        return false;
    struct config *config = config_load(SANDBOX_CONFIG, &(struct error){0});
    bool staged = config && is_staged(config, node);
    if (staged) {
        fprintf(stderr,
                "freshet-boot: this is %s\n%sfreshet-boot: boot.setup failed, with status %s\n"
                "(staged by `freshet sandbox fail-boot`)\n",
                node, OUTPUT, MOUNT_STATUS);
        struct pollfd end = {.fd = STDIN_FILENO, .events = POLLIN};
        while (poll(&end, 1, send_report(config, id) ? REPORT_PAUSE_MS : -1) == 0)
            continue;
    }
    config_free(config);
    return staged;
}
