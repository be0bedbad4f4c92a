/* An instance's console. Only Nitro instances have the latest output. The others refuse that, and
 * have what EC2 saved soon after their last start. */
#include "cloud/console_text.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/form.h"

static void ask(struct ec2_call *call, bool latest, ec2_answer_fn answer)
{
    GString *form = ec2_form_new("GetConsoleOutput");
    ec2_form_add(form, "InstanceId", call->request->ids->pdata[0]);
    if (latest)
        ec2_form_add(form, "Latest", "true");
    ec2_client_send(call->client, "GetConsoleOutput", form, answer, call);
}

static void on_output(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    if (!ec2_call_take_error(call, outcome))
        console_text_set_base64(call->reply,
                                response->values->len ? response->values->pdata[0] : "");
    ec2_call_finish(call);
}

static void on_latest(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    const struct cloud_error *error = &outcome->error;
    if (error->cause == CAUSE_BAD_CONFIG || g_strcmp0(error->code, "Unsupported") == 0)
        ask(arg, false, on_output);
    else
        on_output(outcome, response, arg);
}

void ec2_call_console(struct ec2_call *call)
{
    ask(call, true, on_latest);
}
