/* The records in EC2's answers about types, zones, prices, templates, reservations and placement
 * groups. */
#pragma once

#include <stdint.h>

#include "cloud/ec2/xml.h"
#include "contract/cloud_io.h"

enum ec2_fact {
    FACT_ID,
    FACT_TYPE,
    FACT_ZONE,
    FACT_SUBNET,
    FACT_VCPUS,
    FACT_CORES,
    FACT_THREADS,
    FACT_MEMORY,
    FACT_GPUS,
    FACT_LOGICAL_GPUS,
    FACT_GPU_NAME,
    FACT_PRICE,
    FACT_TIME,
    FACT_MARKET,
    FACT_RESERVATION,
    FACT_STATE,
    FACT_START,
    FACT_END,
    FACT_TOTAL,
    FACT_FREE,
    FACT_STRATEGY, /* of placement: "cluster" if the type has that, else another */
    FACT_TAG_KEY,
    FACT_TAG_VALUE,
    EC2_FACTS,
};

/* The fields of an XML reader that stand for them, and for what is around them. */
enum {
    RECORD_FACT = 100,
    RECORD_TAG_END = RECORD_FACT + EC2_FACTS,
    RECORD_END,
    RECORD_NEXT_TOKEN,
    RECORD_RESULT
};

struct ec2_record {
    char *facts[EC2_FACTS]; /* NULL if absent */
    struct cloud_tags tags;
};

/* Takes a field from RECORD_FACT to RECORD_TAG_END. */
void ec2_record_take(struct ec2_record *record, int field, const char *text);
void ec2_record_free(struct ec2_record *record);
/* 0 unless the fact is a whole number of a likely size. */
int ec2_record_count(const struct ec2_record *record, enum ec2_fact fact);
/* 0 unless it is a time. */
int64_t ec2_record_time_ms(const struct ec2_record *record, enum ec2_fact fact);

/* The root elements of those answers. Ends with a NULL name. */
extern const struct xml_path ec2_record_answers[];
