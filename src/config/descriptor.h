/* What a provider says of itself. Each has a descriptor.c in its folder under cloud/, which does no
 * I/O and is built into this library, so that `freshet` has it without the clients. */
#pragma once

#include "config/fields.h"

/* Each NAME has a NAME_descriptor, and a NAME_provider_create() for cloud/provider.c. */
#define EACH_PROVIDER(X) X(ec2) X(local) X(gce) X(oci) X(script)

/* No cloud says how many sockets a type has. */
struct socket_rule {
    const char *types; /* a regular expression for the start of their names; NULL ends a table */
    int sockets;
};

struct provider_descriptor {
    const char *name;

    /* Both go into the stored identity of a cloud, so neither may change. `place` is three lines
     * that say where its instances are, without the last line's end. The caller frees it. */
    int number;
    char *(*place)(const struct cloud_config *cloud);

    /* The keys beside those of every cloud and pool, and the sizes of the `own` structs. */
    const struct field *cloud_fields;
    const struct field *pool_fields;
    size_t cloud_size;
    size_t pool_size;
    /* Optional, once the keys have been read: fill in defaults, and report what does not agree. */
    void (*finish_cloud)(struct reader *reader, const struct tree *entry,
                         struct cloud_config *cloud);
    void (*finish_pool)(struct reader *reader, const struct tree *entry, struct pool_config *pool);

    /* A shell function NAME_id for the boot script. It takes a metadata service's URL and sets
     * $query, or fails if that is another provider's. NULL if there is no such service. */
    const char *boot_snippet;
    /* Optional: a function for config/notice_watcher.h, which NAME_id names in $ask_notice. */
    const char *notice_snippet;
    bool known_by_address;  /* its machines may share a boot script with those that have one */
    bool on_this_machine;   /* it has no credentials, and each pool a capacity of its own */
    bool checks_tell_scope; /* a failed check of the cloud says whether its pools would fail too */

    const struct socket_rule *socket_rules; /* optional; the first that fits counts */

    /* What it can be asked beside instances. */
    bool tells_types;
    bool tells_prices;
    bool tells_quotas;
    bool tells_reservations;

    bool lists_briefly; /* it honours cloud_request.brief */
};

#define DECLARE_DESCRIPTOR(name) extern const struct provider_descriptor name##_descriptor;
EACH_PROVIDER(DECLARE_DESCRIPTOR)

/* Ends with NULL. */
extern const struct provider_descriptor *const provider_descriptors[];

/* The cloud's `place`, whether or not its provider has one. The caller frees it. */
char *cloud_place(const struct cloud_config *cloud);

/* Reports the mistake at the pool's line if `broken`. */
void pool_rule(struct reader *reader, const struct pool_config *pool, bool broken,
               const char *mistake);
/* For finish_pool: the rules of a cloud whose pools have one type in one `zone`. */
void pool_rules_of_one_zone(struct reader *reader, const struct pool_config *pool);
/* And the rule of any cloud that has both spot instances and reservations. */
void pool_rule_of_spot(struct reader *reader, const struct pool_config *pool);
/* And those of `placement_per_job`. `unfit_types` is a regular expression. */
void pool_rules_of_job_groups(struct reader *reader, const struct pool_config *pool,
                              const char *unfit_types, bool extra_has_group);

/* Keys that mean the same to every provider that takes them. */
#define CLOUD_KEY(key, read, member, ...) \
    { \
        key, read, offsetof(struct cloud_config, member), __VA_ARGS__ \
    }
#define POOL_KEY(key, read, member, ...) \
    { \
        key, read, offsetof(struct pool_config, member), __VA_ARGS__ \
    }
#define OWN_KEY(key, read, type, member, ...) \
    { \
        key, read, offsetof(struct type, member), .own = true, __VA_ARGS__ \
    }

extern const char *const naming_names[];

#define KEY_REGION CLOUD_KEY("region", read_name, region, .required = true)
#define KEY_PROFILE CLOUD_KEY("profile", read_text, profile)
#define KEYS_OF_ACCESS \
    CLOUD_KEY("credentials", read_path, credentials, .names = FILE_TO_READ), \
        CLOUD_KEY("endpoint", read_url, endpoint)
#define KEYS_OF_REMOTE_CLOUD \
    KEYS_OF_ACCESS, CLOUD_KEY("metadata_endpoint", read_url, metadata_endpoint)
#define KEY_ZONE POOL_KEY("zone", read_text, zone)
#define KEY_NAMING POOL_KEY("naming", read_choice, naming, .choices = naming_names)
#define KEY_PLACEMENT_PER_JOB POOL_KEY("placement_per_job", read_flag, placement_per_job)
#define KEY_MAX_PRICE POOL_KEY("max_price", read_money, max_price_micros, .positive = true)
#define KEYS_OF_LAUNCH \
    POOL_KEY("template", read_text, template), POOL_KEY("image", read_text, image), \
        POOL_KEY("reservation", read_text, reservation), \
        POOL_KEY("placement", read_text, placement), \
        POOL_KEY("user_data", read_path, user_data, .names = FILE_TO_READ), \
        POOL_KEY("extra", read_json, extra)
