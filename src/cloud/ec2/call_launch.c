/* A launch is exactly one request. */
#include "cloud/ec2/call.h"
#include "cloud/ec2/errors.h"
#include "cloud/ec2/launch.h"
#include "cloud/user_data.h"

#define MAX_USER_DATA_BYTES 16384

static int encode_user_data(const struct ec2_call *call, char **base64, struct error *err)
{
    g_autoptr(GString) data = user_data_read(call->context->config, call->request->pool, err);
    if (!data)
        return -1;
    size_t size = data->len;
    if (size > MAX_USER_DATA_BYTES)
        return error_set(err, ERROR_INVALID, "the user data has %zu bytes, and EC2 takes %d", size,
                         MAX_USER_DATA_BYTES);
    *base64 = size ? g_base64_encode((const guchar *)data->str, size) : NULL;
    return 0;
}

static void on_launched(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    if (!ec2_call_take_error(call, outcome)) {
        ec2_call_take_instances(call, response);
        if (call->reply->instances->len < (guint)call->request->count)
            ec2_fail_short_launch(call->reply, response->errors);
    }
    ec2_call_finish(call);
}

GString *ec2_call_launch_form(const struct ec2_call *call, const struct cloud_request *launch,
                              struct error *err)
{
    g_autofree char *user_data = NULL;
    if (encode_user_data(call, &user_data, err) < 0)
        return NULL;
    return ec2_launch_form(launch, user_data, err);
}

void ec2_call_launch(struct ec2_call *call)
{
    struct error err;
    GString *form = ec2_call_launch_form(call, call->request, &err);
    if (form) {
        ec2_client_send(call->client, ec2_launch_action(call->request->pool), form, on_launched,
                        call);
        return;
    }
    cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, "InvalidPool", err.text);
    ec2_call_finish(call);
}
