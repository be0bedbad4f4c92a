#include "cloud/ec2/records.h"

#include <glib.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_COUNT 1000000000

#define FACT(name, fact) \
    { \
        name, RECORD_FACT + (fact) \
    }
#define ANSWER(action, set, facts) \
    { \
        action "Response", RECORD_RESULT, \
            XML_CHILDREN({set, 0, XML_CHILDREN({"item", RECORD_END, facts})}, \
                         {"nextToken", RECORD_NEXT_TOKEN}) \
    }

static const struct xml_path gpu[] = {
    FACT("count", FACT_GPUS),
    FACT("logicalGpuCount", FACT_LOGICAL_GPUS),
    FACT("name", FACT_GPU_NAME),
    {0},
};

static const struct xml_path type[] = {
    FACT("instanceType", FACT_TYPE),
    {"vCpuInfo", 0,
     XML_CHILDREN(FACT("defaultVCpus", FACT_VCPUS), FACT("defaultThreadsPerCore", FACT_THREADS))},
    {"memoryInfo", 0, XML_CHILDREN(FACT("sizeInMiB", FACT_MEMORY))},
    {"gpuInfo", 0, XML_CHILDREN({"gpus", 0, XML_CHILDREN({"item", 0, gpu})})},
    {"placementGroupInfo", 0,
     XML_CHILDREN({"supportedStrategies", 0, XML_CHILDREN(FACT("item", FACT_STRATEGY))})},
    {0},
};

static const struct xml_path offering[] = {
    FACT("instanceType", FACT_TYPE), FACT("location", FACT_ZONE), {0}};

static const struct xml_path subnet[] = {
    FACT("subnetId", FACT_SUBNET), FACT("availabilityZone", FACT_ZONE), {0}};

static const struct xml_path spot_price[] = {
    FACT("instanceType", FACT_TYPE),
    FACT("availabilityZone", FACT_ZONE),
    FACT("spotPrice", FACT_PRICE),
    FACT("timestamp", FACT_TIME),
    {0},
};

static const struct xml_path template_data[] = {
    FACT("instanceType", FACT_TYPE),
    {"cpuOptions", 0,
     XML_CHILDREN(FACT("coreCount", FACT_CORES), FACT("threadsPerCore", FACT_THREADS))},
    {"networkInterfaceSet", 0,
     XML_CHILDREN({"item", 0, XML_CHILDREN(FACT("subnetId", FACT_SUBNET))})},
    {"instanceMarketOptions", 0, XML_CHILDREN(FACT("marketType", FACT_MARKET))},
    {"capacityReservationSpecification", 0,
     XML_CHILDREN({"capacityReservationTarget", 0,
                   XML_CHILDREN(FACT("capacityReservationId", FACT_RESERVATION))})},
    {0},
};

static const struct xml_path template_version[] = {{"launchTemplateData", 0, template_data}, {0}};

static const struct xml_path reservation[] = {
    FACT("capacityReservationId", FACT_ID),
    FACT("instanceType", FACT_TYPE),
    FACT("reservationType", FACT_MARKET),
    FACT("state", FACT_STATE),
    FACT("startDate", FACT_START),
    FACT("endDate", FACT_END),
    FACT("totalInstanceCount", FACT_TOTAL),
    FACT("availableInstanceCount", FACT_FREE),
    {0},
};

static const struct xml_path tag[] = {
    FACT("key", FACT_TAG_KEY), FACT("value", FACT_TAG_VALUE), {0}};

static const struct xml_path group[] = {
    FACT("groupName", FACT_ID),
    FACT("state", FACT_STATE),
    {"tagSet", 0, XML_CHILDREN({"item", RECORD_TAG_END, tag})},
    {0},
};

const struct xml_path ec2_record_answers[] = {
    ANSWER("DescribePlacementGroups", "placementGroupSet", group),
    ANSWER("DescribeInstanceTypes", "instanceTypeSet", type),
    ANSWER("DescribeInstanceTypeOfferings", "instanceTypeOfferingSet", offering),
    ANSWER("DescribeSubnets", "subnetSet", subnet),
    ANSWER("DescribeSpotPriceHistory", "spotPriceHistorySet", spot_price),
    ANSWER("DescribeLaunchTemplateVersions", "launchTemplateVersionSet", template_version),
    ANSWER("DescribeCapacityReservations", "capacityReservationSet", reservation),
    {0},
};

void ec2_record_take(struct ec2_record *record, int field, const char *text)
{
    char **facts = record->facts;
    int fact = field - RECORD_FACT;
    if (field == RECORD_TAG_END) {
        if (facts[FACT_TAG_KEY])
            cloud_tags_set(&record->tags, facts[FACT_TAG_KEY], facts[FACT_TAG_VALUE]);
        text_replace(&facts[FACT_TAG_KEY], NULL);
        text_replace(&facts[FACT_TAG_VALUE], NULL);
    } else if (*text && (fact != FACT_STRATEGY || g_strcmp0(facts[fact], "cluster") != 0)) {
        text_replace(&facts[fact], text);
    }
}

void ec2_record_free(struct ec2_record *record)
{
    for (int fact = 0; record && fact < EC2_FACTS; fact++)
        g_free(record->facts[fact]);
    if (record)
        cloud_tags_clear(&record->tags);
    g_free(record);
}

int ec2_record_count(const struct ec2_record *record, enum ec2_fact fact)
{
    guint64 count = 0;
    if (record->facts[fact])
        g_ascii_string_to_unsigned(record->facts[fact], 10, 0, MAX_COUNT, &count, NULL);
    return (int)count;
}

int64_t ec2_record_time_ms(const struct ec2_record *record, enum ec2_fact fact)
{
    return record->facts[fact] ? clock_parse_rfc3339(record->facts[fact]) : 0;
}
