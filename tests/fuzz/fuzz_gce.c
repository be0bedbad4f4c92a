/* Compute Engine, Google's tokens and the metadata server; conversation.h describes the input. */
#include "conversation.h"

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    fuzz_write("user.json",
               span_of("{\"type\": \"authorized_user\", \"client_id\": \"id\","
                       "\"client_secret\": \"secret\", \"refresh_token\": \"fresh\"}"));
    conversation_prepare(
        "machine: {provider: gce, project: my-project, endpoint: 'http://127.0.0.1',"
        "          metadata_endpoint: 'http://127.0.0.1'},"
        "user: {provider: gce, project: other, endpoint: 'http://127.0.0.1',"
        "       credentials: user.json}",
        "{name: a, cloud: machine, template: node, zone: us-central1-a},"
        "{name: b, cloud: machine, template: node, zone: us-central1-a, naming: node},"
        "{name: c, cloud: user, template: node, zone: us-central1-a},"
        "{name: d, cloud: machine, template: node, zone: us-central1-a, reservation: june},"
        "{name: e, cloud: machine, template: node, zone: us-central1-a, placement_per_job: true}");
    return 0;
}
