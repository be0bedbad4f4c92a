/* What is read of processes, from a made-up /proc. The input's parts, between form feeds, are a
 * name that a process has given itself, and then the files in the table below. Whatever its name,
 * our child is signalled and a stranger is not. No real process is read or signalled. */
#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>

#include "base/protocol.h"
#include "base/words.h"
#include "machine/cgroup.h"
#include "machine/gpu_processes.h"
#include "run/tree.h"
#include "run/usage.h"
#include "run/watchers.h"
#include "support.h"

#define SELF 10
#define CHILD 11
#define STRANGER 12
#define FUZZED 13
#define MARK (UINT64_C(1) << 62)
#define MAX_NAME_BYTES 15
#define MOST_LOOKS 16

static const char *const files[] = {
    "proc/13/stat",  "proc/13/status",           "proc/13/cmdline",  "proc/13/limits",
    "proc/13/statm", "proc/13/task/13/children", "proc/self/cgroup", "sys/fs/cgroup/a/memory.max",
};

static char *root; /* NULL outside the code under test, as libFuzzer's calls are wrapped too */
static int looks;
static bool signalled[FUZZED + 1];

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int __real_openat(int folder, const char *path, int flags, int mode);
FILE *__real_fopen(const char *path, const char *mode);
DIR *__real_opendir(const char *path);
pid_t __real_getpid(void);

/* The fuzzed process ends in time, since one that is its own parent or child would take long. */
static char *moved(const char *path)
{
    if (root && g_str_has_prefix(path, "/proc/13/") && ++looks > MOST_LOOKS)
        path = "/gone";
    return root && *path == '/' ? g_strconcat(root, path, NULL) : g_strdup(path);
}

int __wrap_openat(int folder, const char *path, int flags, int mode)
{
    g_autofree char *real = moved(path);
    return __real_openat(folder, real, flags, mode);
}

int __wrap_open(const char *path, int flags, int mode)
{
    return __wrap_openat(AT_FDCWD, path, flags, mode);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    g_autofree char *real = moved(path);
    return __real_fopen(real, mode);
}

DIR *__wrap_opendir(const char *path)
{
    g_autofree char *real = moved(path);
    return __real_opendir(real);
}

pid_t __wrap_getpid(void)
{
    return root ? SELF : __real_getpid();
}

int __wrap_prlimit(void)
{
    return -1;
}

/* The kernel refuses a pidfd_send_signal() through a made-up folder, so every signal comes here. */
int __wrap_kill(pid_t pid, int signal G_GNUC_UNUSED)
{
    g_assert(pid >= CHILD && pid <= FUZZED);
    signalled[pid] = true;
    return 0;
}

struct passwd *__wrap_getpwuid(void)
{
    return NULL;
}

json_t *__wrap_json_loadf(void)
{
    g_autofree char *state_dir = words_pack((const char *const[]){"/state", NULL});
    return json_pack("{s:s}", "state_dir", state_dir);
}

json_t *__wrap_amd_find_processes(void)
{
    return json_pack("[{s:i}]", "pid", FUZZED);
}

int __wrap_json_dumpf(const json_t *report)
{
    const json_t *process = json_array_get(json_object_get(report, "processes"), 0);
    g_assert(protocol_get_text(process, "vendor"));
    fuzz_assert_printable(protocol_get_text(process, "program") ?: "");
    return 0;
}

static void write_stat(int pid, const char *name, int parent)
{
    g_autofree char *path = g_strdup_printf("proc/%d/stat", pid);
    g_autofree char *text = g_strdup_printf("%d (%.*s) S %d 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0\n",
                                            pid, MAX_NAME_BYTES, name, parent);
    fuzz_write(path, span_of(text));
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    fuzz_write("proc/thread-self/children", span_of("11 13 "));
    return 0;
}

/* The kernel's ids and counts of pages are not so long. */
static bool has_huge_number(struct span text)
{
    int digits = 0;
    for (const char *at = text.start; at < text.end && digits < 10; at++)
        digits = g_ascii_isdigit(*at) ? digits + 1 : 0;
    return digits == 10;
}

static void check_watcher(const struct live_watcher *watcher, void *arg G_GNUC_UNUSED)
{
    g_assert(!watcher->mark || mark_is_valid(watcher->mark));
    g_assert(strlen(watcher->id) + strlen(watcher->state_dir) < 3 * PATH_MAX);
}

static void check_processes(void)
{
    memset(signalled, 0, sizeof signalled);
    looks = 0;
    tree_signal(0, 0);
    tree_signal_steps(0);
    tree_signal(MARK, 0);
    g_assert(signalled[CHILD] && !signalled[STRANGER]);
    looks = 0;
    struct usage usage = {0};
    usage_sample(&usage, 1000);
    g_assert(usage.max_rss_kib >= 0);
    g_assert(watchers_visit(0, check_watcher, NULL) == 0);
    looks = 0;
    g_assert(gpu_processes_run_child(NULL) == 0);
    g_assert(cgroup_memory_ceiling_mib() >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = fuzz_span(data, size), part;
    span_cut(&input, "\f", &part);
    g_autofree char *name = fuzz_text(part);
    write_stat(CHILD, name, SELF);
    write_stat(STRANGER, name, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        span_cut(&input, "\f", &part);
        bool is_counted = g_str_has_suffix(files[i], "statm") || strstr(files[i], "children");
        fuzz_write(files[i], is_counted && has_huge_number(part) ? span_of("") : part);
    }
    root = fuzz_path(NULL);
    check_processes();
    g_clear_pointer(&root, g_free);
    return 0;
}
