#include "daemon/notify/message.h"

#include "base/protocol.h"
#include "daemon/event_json.h"
#include "daemon/web/snapshot.h"

#define ZERO_WIDTH_SPACE "\u200b"

/* The summary may quote a cloud or a user. As code it is not read for Markdown; &, < and > are
 * Slack's own markup, and some chats find @names even in code. */
static json_t *chat_text(const char *cluster, const struct event_row *event, const char *summary)
{
    static const char *const swaps[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"`", "'"}, {"@", "@" ZERO_WIDTH_SPACE}};
    g_autoptr(GString) safe = g_string_new(summary);
    for (size_t i = 0; i < G_N_ELEMENTS(swaps); i++)
        g_string_replace(safe, swaps[i][0], swaps[i][1], 0);
    const char *verdict = event->warning ? ", warning" : event->incident ? ", over" : "";
    g_autofree char *text = g_strdup_printf("Freshet on %s%s: `%s`", cluster, verdict, safe->str);
    return protocol_text(text);
}

char *message_format(const struct daemon *daemon, const struct event_row *event, int64_t number,
                     bool for_chat)
{
    const char *cluster = daemon->config->cluster ? daemon->config->cluster : g_get_host_name();
    json_auto_t *message = event_to_json(event, for_chat && snapshot_hides_jobs(daemon));
    snapshot_clean(daemon->config, message);
    json_object_set_new(message, "cluster", protocol_text(cluster));
    json_object_set_new(message, "number", number ? json_integer(number) : json_null());
    if (for_chat)
        json_object_set_new(message, "text",
                            chat_text(cluster, event, protocol_get_text(message, "summary")));
    char *json = json_dumps(message, JSON_COMPACT);
    char *line = g_strconcat(json, "\n", NULL);
    free(json);
    return line;
}
