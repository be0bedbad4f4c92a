/* EC2, the services beside it and the metadata service; conversation.h describes the input. */
#include "conversation.h"

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    fuzz_write("keys", span_of("[default]\naws_access_key_id=id\naws_secret_access_key=secret\n"));
    conversation_prepare(
        "keys: {provider: ec2, region: us-east-1, endpoint: 'http://127.0.0.1', credentials: keys,"
        "       dynamodb_table: nodes, hosted_zone: Z123, dns_domain: lab.pcluster.},"
        "role: {provider: ec2, region: us-east-1, endpoint: 'http://127.0.0.1',"
        "       metadata_endpoint: 'http://127.0.0.1'}",
        "{name: a, cloud: keys, template: node, type: c5.large, subnet: [subnet-a, subnet-b]},"
        "{name: b, cloud: keys, template: node, api: run-instances},"
        "{name: c, cloud: role, template: node},"
        "{name: d, cloud: keys, template: node, market: capacity-block},"
        "{name: e, cloud: keys, template: node, placement_per_job: true}");
    return 0;
}
