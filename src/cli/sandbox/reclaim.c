#include "cli/sandbox/reclaim.h"

#include <unistd.h>

#include "base/local_switch.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/sandbox/paths.h"
#include "config/load.h"

#define DEFAULT_NOTICE_MS (30 * SECOND_MS)
#define LONGEST_NOTICE_MS HOUR_MS

static int read_notice(const char *text, int64_t *notice_ms, struct error *err)
{
    *notice_ms = text ? 0 : DEFAULT_NOTICE_MS;
    if (text && !g_str_equal(text, "0") && units_parse_duration(text, notice_ms, err) < 0)
        return error_wrap(err, "--notice");
    if (*notice_ms > LONGEST_NOTICE_MS)
        return error_set(err, ERROR_INVALID, "--notice is at most 1h");
    return 0;
}

/* The caller frees it. */
static char *find_instance(const struct config *config, const char *node, struct error *err)
{
    json_auto_t *request = json_pack("{s:s}", "request", "instances");
    json_auto_t *instances = json_array();
    struct question question = {request, .on_item = client_collect, .arg = instances};
    json_auto_t *result = client_ask(config, &question, err);
    if (!result)
        return NULL;
    size_t index;
    json_t *each;
    json_array_foreach (instances, index, each) {
        const char *state = protocol_get_text(each, "state");
        if (g_strcmp0(protocol_get_text(each, "node"), node) == 0 &&
            (g_strcmp0(state, "booting") == 0 || g_strcmp0(state, "running") == 0))
            return g_strdup(protocol_get_text(each, "id"));
    }
    error_set(err, ERROR_NOT_FOUND,
              "the sandbox has no instance for a node '%s'; see `freshet instances`", node);
    return NULL;
}

int sandbox_reclaim(struct invocation *invocation, const char *notice)
{
    struct error *err = &invocation->error;
    int64_t notice_ms;
    if (g_strv_length(invocation->operands) != 2) {
        error_set(err, ERROR_INVALID, "expected: reclaim NODE [--notice 30s]");
        return EXIT_USAGE;
    }
    if (read_notice(notice, &notice_ms, err) < 0)
        return EXIT_USAGE;
    if (access(SANDBOX_CONFIG, F_OK) < 0) {
        error_set(err, ERROR_NOT_FOUND, "'sandbox reclaim' works only inside a sandbox");
        return EXIT_FAILED;
    }
    const char *node = invocation->operands[1];
    invocation->config = config_load(SANDBOX_CONFIG, err);
    g_autofree char *id = invocation->config ? find_instance(invocation->config, node, err) : NULL;
    g_autofree char *folder = id ? local_folder(invocation->config->state_dir) : NULL;
    int64_t end_ms = clock_now().wall_ms + notice_ms;
    if (!id || local_switch_reclaim(folder, id, end_ms, err) < 0)
        return EXIT_FAILED;
    if (invocation->json) {
        json_auto_t *answer = json_pack("{s:s, s:s, s:o}", "node", node, "instance", id, "ends",
                                        protocol_time(end_ms));
        command_print_json(answer);
    } else {
        g_autofree char *time = clock_time_seen_from(end_ms, clock_now().wall_ms);
        command_print_line("The cloud takes %s (%s) back at %s.", node, id, time);
    }
    return EXIT_DONE;
}
