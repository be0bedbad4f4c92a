/* Describe, terminate and tag. GCE takes one instance in a request, so several run at once. */
#include "cloud/gce/call.h"
#include "cloud/gce/errors.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/labels.h"
#include "cloud/json_merge.h"
#include "cloud/token.h"

#define MAX_RUNNING 16
#define MAX_WAITS 5

struct gce_errand {
    struct gce_call *call;
    const char *id;
    int waits;
};

static void errand_finish(struct gce_errand *errand)
{
    fan_out_item_done(&errand->call->fan);
}

static void note_absence(struct gce_errand *errand)
{
    struct gce_call *call = errand->call;
    cloud_reply_add(call->reply, errand->id, CLOUD_STATE_NOT_FOUND);
    /* Tagging has no record of success, so only an error shows that it fell short. */
    if (call->request->op == CLOUD_TAG) {
        g_autofree char *why = g_strdup_printf("there is no instance %s", errand->id);
        cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, "notFound", why);
    }
}

/* Finishes the errand if there is an error. One that would befall the others too ends the call;
 * a permission may be missing for this instance alone. */
static bool errand_failed(struct gce_errand *errand, const struct cloud_error *error)
{
    if (!error)
        return false;
    if (gce_error_is_absence(error, "/instances/")) {
        note_absence(errand);
    } else {
        gce_call_take_error(errand->call, error);
        errand->call->fan.halted |=
            error->cause == CAUSE_THROTTLED || strcmp(error->code, "NoReply") == 0 ||
            strcmp(error->code, NO_CREDENTIALS) == 0 || error->scope == SCOPE_CLOUD;
    }
    errand_finish(errand);
    return true;
}

static void errand_send(struct gce_errand *errand, struct gce_request request, gce_answer_fn answer)
{
    g_autofree char *instance = gce_instance_path(errand->id);
    g_autofree char *path = g_strconcat(instance, request.path, NULL);
    request.path = path;
    gce_client_send(errand->call->client, &request, answer, errand);
}

static bool operation_failed(struct gce_call *call, json_t *operation)
{
    json_auto_t *operations = json_pack("[O]", operation);
    return gce_fail_operations(call->reply, operations);
}

/* A deletion that fails later leaves the instance in the listings, and is asked for again. */
static void on_deleting(const struct cloud_error *error, json_t *operation, void *arg)
{
    struct gce_errand *errand = arg;
    if (errand_failed(errand, error))
        return;
    bool done = gce_text_is(operation, "status", "DONE");
    if (!operation_failed(errand->call, operation))
        cloud_reply_add(errand->call->reply, errand->id,
                        done ? CLOUD_STATE_ENDED : CLOUD_STATE_ENDING);
    errand_finish(errand);
}

static void on_labelling(const struct cloud_error *error, json_t *operation, void *arg)
{
    struct gce_errand *errand = arg;
    if (errand_failed(errand, error))
        return;
    const char *name = gce_text(operation, "name");
    if (gce_text_is(operation, "status", "DONE")) {
        operation_failed(errand->call, operation);
    } else if (errand->waits++ < MAX_WAITS && gce_is_name(name)) {
        g_autofree char *path = g_strdup_printf("zones/%.*s/operations/%s/wait",
                                                (int)strcspn(errand->id, "."), errand->id, name);
        gce_client_send(errand->call->client,
                        &(struct gce_request){"POST", path, .kind = GCE_OPERATION}, on_labelling,
                        errand);
        return;
    } else {
        cloud_reply_fail(errand->call->reply, CAUSE_CLOUD_ERROR, "Unfinished",
                         "GCE has not finished setting the labels");
        errand->call->reply->error.outcome_unknown = true;
    }
    errand_finish(errand);
}

static void on_instance(const struct cloud_error *error, json_t *resource, void *arg)
{
    struct gce_errand *errand = arg;
    if (errand_failed(errand, error))
        return;
    if (errand->call->request->op == CLOUD_DESCRIBE) {
        gce_instance_add(errand->call->reply, resource);
        errand_finish(errand);
        return;
    }
    json_t *labels = json_child(resource, "labels");
    gce_labels_put_tags(labels, &errand->call->request->tags);
    json_auto_t *body = json_pack("{sO ss}", "labels", labels, "labelFingerprint",
                                  gce_text(resource, "labelFingerprint"));
    errand_send(errand, (struct gce_request){"POST", "/setLabels", body, GCE_OPERATION},
                on_labelling);
}

static bool errand_start(void *arg, guint index)
{
    struct gce_call *call = arg;
    struct gce_errand *errand = &call->errands[index];
    *errand = (struct gce_errand){call, call->request->ids->pdata[index]};
    g_autofree char *path = gce_instance_path(errand->id);
    if (!path) {
        note_absence(errand);
        return false;
    }
    if (call->request->op == CLOUD_TERMINATE)
        errand_send(errand, (struct gce_request){"DELETE", "", .kind = GCE_OPERATION}, on_deleting);
    else
        errand_send(errand,
                    (struct gce_request){"GET", "?fields=kind," GCE_INSTANCE_FIELDS,
                                         .kind = "compute#instance"},
                    on_instance);
    return true;
}

static void after_errands(void *call)
{
    call_finish(((struct gce_call *)call)->flight);
}

void gce_call_with_ids(struct gce_call *call)
{
    guint count = call->request->ids->len;
    call->errands = g_new(struct gce_errand, count);
    fan_out_begin(&call->fan,
                  (struct fan_out){count, MAX_RUNNING, errand_start, after_errands, call});
}
