/* Sizes, durations and money as people write them. Parsers return 0, or -1 with `err` set. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

/* "186000M", "1.5T", "8GiB": binary, and MiB without a unit. */
int units_parse_size(const char *text, int64_t *size_mib, struct error *err);
/* "90s", "1h30m", "250ms": a unit is needed. */
int units_parse_duration(const char *text, int64_t *duration_ms, struct error *err);
/* A duration, or one of Slurm's forms: M, M:S, H:M:S, D-H, D-H:M, D-H:M:S. As in Slurm, 0 and
 * "unlimited" mean no limit, and give 0. */
int units_parse_time_limit(const char *text, int64_t *limit_ms, struct error *err);
/* "2.10", in millionths of the currency. */
int units_parse_money(const char *text, int64_t *micros, struct error *err);

/* For a field of Slurm's output: 0 if it is no size, or no time limit. */
int64_t units_size_mib(struct span text);
int64_t units_time_limit_ms(struct span text);

/* The two largest units, such as "1h30m" or "45s". The caller frees it. */
char *units_format_duration(int64_t duration_ms);
/* As --mem takes it: "900G", "1.5G" or "1000M", with nothing rounded. The caller frees it. */
char *units_format_size(int64_t size_mib);
/* The same to three digits, such as "1.21G", for what was measured. */
char *units_format_rough_size(int64_t size_mib);
/* For what there is: from 10G on rounded down to a tenth of the unit, such as
 * "503.6G", so that it can be asked for. */
char *units_format_size_at_most(int64_t size_mib);
/* "2.10": at least two decimals, and no more than needed. The caller frees it. */
char *units_format_money(int64_t micros);
