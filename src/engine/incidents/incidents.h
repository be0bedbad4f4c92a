/* Troubles that need a person. Each is told once when it has lasted long enough, and once when it
 * is over. */
#pragma once

#include "engine/core.h"

/* Which incident: its kind of event, and what it is about. */
struct topic {
    const char *kind;
    const struct cloud *cloud; /* at most one of these three */
    const struct nodeset *nodeset;
    const struct pool *pool;
};

struct trouble {
    int64_t since_ms; /* it began no earlier; 0 if that is not known */
    int64_t delay_ms; /* it is told once it has lasted so long */
    const char *root; /* unless an open incident of its kind has the same; may be NULL */
    const char *code;
    int count;
};

/* incident.c */
void incidents_create(struct engine *engine);
void incidents_destroy(struct engine *engine);
void incident_restore(struct engine *engine, const struct incident_row *row);
void incidents_save(struct engine *engine);
void incidents_advance(struct engine *engine);
json_t *incidents_json(const struct engine *engine);
/* When the trouble began, whether or not it has been told; 0 if there is none. */
int64_t incident_since_ms(const struct engine *engine, struct topic topic);

/* At each step, the files below say one of these three of every topic. */
void incident_present(struct engine *engine, struct topic topic, struct trouble trouble,
                      const char *format, ...) G_GNUC_PRINTF(4, 5);
/* Begins nothing, and ends nothing. */
void incident_unknown(struct engine *engine, struct topic topic);
/* It ends, with its name and then `ending`, once it has been absent for `quiet_ms`. */
void incident_absent(struct engine *engine, struct topic topic, int64_t quiet_ms,
                     const char *ending);

/* pool_trouble.c */
void pool_trouble_find(struct engine *engine);

/* waste.c */
void waste_find(struct engine *engine);
/* The nodes (char *) that have been idle for twice their time. The caller frees the array. */
GPtrArray *nodes_idle_too_long(const struct engine *engine, const struct nodeset *nodeset);

/* outage.c */
void outage_find(struct engine *engine);
