/* The daemon's answer to `simulate --history`: a JSON item on each line, and the result on the
 * last. The jobs and the outages that are made of it are as much in order and in range as a file's.
 */
#include "cli/remote/place.h"
#include "cli/simulate/history.h"
#include "support.h"
#include "trace_checks.h"

static struct config *config;
static struct span answer;

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

json_t *__wrap_place_ask(const struct config *unused G_GNUC_UNUSED, const char *what G_GNUC_UNUSED,
                         struct question *question, struct error *err)
{
    json_t *last = NULL;
    for (struct span line; span_next(&answer, "\n", &line);) {
        if (last)
            question->on_item(last, question->arg);
        json_decref(last);
        last = json_loadb(line.start, span_length(line), 0, NULL);
    }
    if (!last)
        error_set(err, ERROR_INVALID, "the answer is cut off");
    return last;
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    config = fuzz_config("cluster: lab\nclouds: {it: {provider: script, program: none}}\n"
                         "nodesets: {gpu: {max: 2, cpus: 8, memory: 8G, gpus: 2, pools: [\n"
                         "  {name: a, cloud: it, market: spot}, {name: b, cloud: it}]}}\n");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    answer = fuzz_span(data, size);
    struct error err;
    struct history history = {trace_new(), stockouts_new(), boot_times_parse(NULL, &err)};
    if (history_ask(config, SECOND_MS, history, (struct trace_progress){0}, &err) == 0) {
        fuzz_check_trace(history.trace);
        fuzz_check_stockouts(history.stockouts);
    }
    trace_free(history.trace);
    stockouts_free(history.stockouts);
    boot_times_free(history.boot_times);
    return 0;
}
