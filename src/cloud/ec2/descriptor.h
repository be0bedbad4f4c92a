/* The settings that only Amazon EC2 has. A zone, in requests and in instances, is a subnet's id. */
#pragma once

#include "config/descriptor.h"

enum aws_service { AWS_EC2, AWS_DYNAMODB, AWS_ROUTE53, AWS_PRICING, AWS_QUOTAS, AWS_SERVICES };

struct ec2_cloud {
    char *dynamodb_table;
    char *hosted_zone;
    char *dns_domain;
    char *endpoints[AWS_SERVICES]; /* but EC2's own, which is the cloud's `endpoint` */
    bool fips;
    bool dual_stack;
};

enum ec2_api { EC2_API_CREATE_FLEET, EC2_API_RUN_INSTANCES };

struct ec2_pool {
    char *allocation;
    enum ec2_api api;
};

static inline const struct ec2_cloud *ec2_cloud(const struct cloud_config *cloud)
{
    return cloud->own;
}

static inline const struct ec2_pool *ec2_pool(const struct pool_config *pool)
{
    return pool->own;
}
