/* An instance's console, which is its first serial port. */
#include "cloud/console_text.h"
#include "cloud/gce/call.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"

static void on_output(const struct cloud_error *error, json_t *output, void *arg)
{
    struct gce_call *call = arg;
    const char *contents = gce_text(output, "contents");
    if (!gce_call_take_error(call, error))
        console_text_set(call->reply, contents, strlen(contents));
    call_finish(call->flight);
}

void gce_call_console(struct gce_call *call)
{
    g_autofree char *instance = gce_instance_path(call->request->ids->pdata[0]);
    if (!instance) {
        cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, "notFound", "there is no such instance");
        call_finish(call->flight);
        return;
    }
    g_autofree char *path =
        g_strdup_printf("%s/serialPort?port=1&start=-%d", instance, MAX_CONSOLE_BYTES);
    gce_client_send(call->client, &(struct gce_request){"GET", path, .kind = GCE_SERIAL_OUTPUT},
                    on_output, call);
}
