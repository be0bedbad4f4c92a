#include "cloud/ec2/call.h"

#include "base/each.h"
#include "cloud/ec2/form.h"

void ec2_call_finish(struct ec2_call *call)
{
    call_finish(call->flight);
}

void ec2_call_take_instances(struct ec2_call *call, struct ec2_response *response)
{
    EACH (struct cloud_instance, instance, response->instances)
        g_ptr_array_add(call->reply->instances, instance);
    g_free(g_ptr_array_steal(response->instances, NULL));
}

bool ec2_call_take_error(struct ec2_call *call, const struct cloud_reply *outcome)
{
    const struct cloud_error *error = &outcome->error;
    if (error->cause == CAUSE_NONE)
        return false;
    cloud_reply_set_error(call->reply, error);
    call->reply->token_spent = outcome->token_spent;
    return true;
}

void ec2_call_end(struct ec2_call *call, const struct cloud_error *error)
{
    if (error)
        cloud_reply_set_error(call->reply, error);
    ec2_call_finish(call);
}

static void on_page(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    call->pages.take(call, response);
    paging_turn(&call->pages.paging, outcome->error.cause ? &outcome->error : NULL,
                response->next_token);
}

static void ask_page(void *arg, const char *token)
{
    struct ec2_call *call = arg;
    GString *form = g_string_new(call->pages.form->str);
    if (token)
        ec2_form_add(form, "NextToken", token);
    ec2_client_send(call->client, call->pages.action, form, on_page, call);
}

static void after_pages(void *arg, const struct cloud_error *error)
{
    struct ec2_call *call = arg;
    call->pages.then(call, error);
}

void ec2_call_pages(struct ec2_call *call, const char *action, GString *form, ec2_take_fn take,
                    ec2_outcome_fn then)
{
    if (call->pages.form)
        g_string_free(call->pages.form, TRUE);
    call->pages = (struct ec2_pages){.action = action, form, take, then};
    paging_begin(&call->pages.paging, (struct paging){ask_page, after_pages, call});
}
