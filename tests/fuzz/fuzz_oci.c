/* OCI and its instance principals; conversation.h describes the input. */
#include <openssl/evp.h>

#include "conversation.h"

#define CLOUD "provider: oci, region: uk-london-1, endpoint: 'http://127.0.0.1'"
#define POOL "zone: 'Uocm:UK-LONDON-1-AD-1', subnet: ocid1.subnet.oc1..a"
#define IMAGE "image: ocid1.image.oc1..node, type: VM.Standard2.1"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int64_t __wrap_oci_pace_take(void)
{
    return 0;
}

struct timeval __wrap_clock_timeval(void)
{
    return (struct timeval){0};
}

/* Nothing is really signed, so any key will do, and the seeds need hold none. */
EVP_PKEY *__wrap_rsa_key_read(void)
{
    static const unsigned char zeros[32];
    return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, zeros, sizeof zeros);
}

int __wrap_EVP_PKEY_keygen(EVP_PKEY_CTX *maker G_GNUC_UNUSED, EVP_PKEY **key)
{
    *key = __wrap_rsa_key_read();
    return 1;
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    fuzz_write("keys", span_of("[DEFAULT]\ntenancy=t\nuser=u\nfingerprint=f\nkey_file=~/keys\n"));
    conversation_prepare(
        "keys: {" CLOUD ", compartment: ocid1.compartment.oc1..nodes, credentials: keys},"
        "principal: {" CLOUD ", compartment: ocid1.compartment.oc1..other,"
        "            metadata_endpoint: 'http://127.0.0.1'}",
        "{name: a, cloud: keys, " POOL ", " IMAGE "},"
        "{name: b, cloud: keys, " POOL ", template: ocid1.instanceconfiguration.oc1..node,"
        " naming: node},"
        "{name: c, cloud: principal, " POOL ", " IMAGE "},"
        "{name: d, cloud: keys, " POOL ", " IMAGE
        ", reservation: ocid1.capacityreservation.oc1..r}");
    return 0;
}
