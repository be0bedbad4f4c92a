/* Linked into the sanitized freshet. Slurm runs hooks with neither an environment nor a stderr, so
 * their reports go to a file that the tests look for. */
#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>

__attribute__((constructor)) static void report_to_file_under_slurm(void)
{
    if (!getenv("PATH") && !getenv("ASAN_OPTIONS"))
        __sanitizer_set_report_path(HOOK_REPORT_PATH);
}
