/* freshet.yaml is accepted just when it has no error, and every problem can be shown. */
#include "base/each.h"
#include "config/load.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *path = fuzz_path("freshet.yaml");
    fuzz_write("freshet.yaml", fuzz_span(data, size));
    struct problems *problems = problems_new();
    struct config *config = config_check(path, problems);
    g_assert(!config == (problems->error_count > 0));
    EACH (const struct problem, problem, problems->list)
        fuzz_assert_printable(problem->message);
    json_t *shown = problems_json(problems);
    g_assert(json_array_size(json_object_get(shown, "problems")) == problems->list->len);
    json_decref(shown);
    problems_free(problems);
    config_free(config);
    return 0;
}
