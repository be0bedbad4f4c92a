/* Asks the clouds about every pool, outside the daemon, and keeps the replies. */
#pragma once

#include "config/problems.h"
#include "contract/cloud_io.h"

struct inquiry;

/* Whether to ask `op` about the pool. It is not called for what the pool's cloud cannot answer. */
typedef bool (*inquiry_filter)(enum cloud_op op, const struct pool_config *pool);

/* Returns once all has been answered. With `checks_clouds`, each cloud is first checked as a whole.
 * A provider that cannot be made is added to `problems`. */
struct inquiry *inquiry_run(const struct config *config, inquiry_filter wanted, bool checks_clouds,
                            struct problems *problems);
void inquiry_free(struct inquiry *inquiry);

/* `subject` is a pool, or a cloud for its own check. NULL if that was not asked. After a failure
 * that the cloud's other pools would only meet again, they are not asked. */
const struct cloud_reply *inquiry_reply(const struct inquiry *inquiry, enum cloud_op op,
                                        const void *subject);
