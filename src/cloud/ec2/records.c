#include "cloud/ec2/records.h"

#include <glib.h>

#include "base/clock.h"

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

const struct xml_path ec2_record_answers[] = {
    ANSWER("DescribeInstanceTypes", "instanceTypeSet", type),
    ANSWER("DescribeInstanceTypeOfferings", "instanceTypeOfferingSet", offering),
    ANSWER("DescribeSubnets", "subnetSet", subnet),
    ANSWER("DescribeSpotPriceHistory", "spotPriceHistorySet", spot_price),
    ANSWER("DescribeLaunchTemplateVersions", "launchTemplateVersionSet", template_version),
    ANSWER("DescribeCapacityReservations", "capacityReservationSet", reservation),
    {0},
};

void ec2_record_free(struct ec2_record *record)
{
    for (int fact = 0; record && fact < EC2_FACTS; fact++)
        g_free(record->facts[fact]);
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
