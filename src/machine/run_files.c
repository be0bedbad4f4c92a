#include "machine/run_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/record.h"

#define CONTROL_SUFFIX ".control"
#define MAX_SPARES 64

static char *control_name(const char *id)
{
    return g_strconcat(id, CONTROL_SUFFIX, NULL);
}

static void append_text(GString *order, const char *text)
{
    g_string_append_len(order, text, (gssize)strlen(text) + 1);
}

static uint32_t append_list(GString *order, const char *const *list)
{
    uint32_t count = 0;
    for (; list && list[count]; count++)
        append_text(order, list[count]);
    return count;
}

static void append_spec(GString *order, struct order_header *header, const struct run_spec *spec)
{
    header->memory_mib = spec->memory_mib;
    header->time_ms = spec->time_ms;
    header->umask = spec->umask;
    header->output_kept_since_ms = spec->output_kept_since_ms;
    header->error_kept_since_ms = spec->error_kept_since_ms;
    header->warning_before_ms = spec->warning_before_ms;
    header->warning_signal = spec->warning_signal;
    header->warning_target = spec->warning_target;
    const char *const texts[] = {spec->directory, spec->output,     spec->cpus,   spec->input,
                                 spec->error,     spec->input_path, spec->script, spec->attachment};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        append_text(order, texts[i] ? texts[i] : "");
    header->argument_count = append_list(order, spec->argv);
    header->variable_count = append_list(order, spec->environment);
}

/* It stays in memory, since an environment often holds secrets. */
static int write_order(int file, const struct run_spec *spec, int64_t kill_wait_ms)
{
    struct order_header header = {.kill_wait_ms = kill_wait_ms};
    g_autoptr(GString) order = g_string_new_len((const char *)&header, sizeof header);
    if (spec)
        append_spec(order, &header, spec);
    memcpy(order->str, &header, sizeof header);
    return write(file, order->str, order->len) == (ssize_t)order->len ? 0 : -1;
}

static int open_each(int folder, const char *id, struct watcher_files *files)
{
    g_autofree char *control = control_name(id);
    if (mkfifoat(folder, control, 0600) < 0 && errno != EEXIST)
        return -1;
    files->control = openat(folder, control, O_RDWR | O_CLOEXEC);
    if (files->control < 0)
        return -1;
    files->record = openat(folder, id, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (files->record < 0)
        return -1;
    files->order = memfd_create("order", MFD_CLOEXEC);
    return files->order < 0 ? -1 : 0;
}

int run_files_open(int folder, const char *id, const struct run_spec *spec, int64_t kill_wait_ms,
                   struct watcher_files *files, struct error *err)
{
    *files = (struct watcher_files){.all = {-1, -1, -1}};
    if (open_each(folder, id, files) < 0 || write_order(files->order, spec, kill_wait_ms) < 0)
        return error_set(err, ERROR_STORAGE, "cannot make its run files: %s", g_strerror(errno));
    return 0;
}

int run_files_connect(int folder, const char *id)
{
    g_autofree char *control = control_name(id);
    return openat(folder, control, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

/* `line` is what follows the id. One that a crash cut short counts for nothing. */
static bool parse_end(char *line, struct run_end *end)
{
    static const struct {
        const char *word;
        enum run_end_kind kind;
        enum run_fault fault;
    } ends[] = {
        {END_EXITED " ", RUN_EXITED},
        {END_SIGNALLED " ", RUN_SIGNALLED},
        {END_TIMED_OUT " ", RUN_TIMED_OUT},
        {END_CANCELLED " ", RUN_CANCELLED},
        {END_NOT_STARTED " ", RUN_NOT_STARTED},
        {END_SETUP_FAULT " ", RUN_NOT_STARTED, RUN_FAULT_IN_SETUP},
        {END_MACHINE_FAULT " ", RUN_NOT_STARTED, RUN_FAULT_OF_MACHINE},
        {END_LOST " ", RUN_LOST},
    };
    char *line_end = strchr(line, '\n');
    for (size_t i = 0; line_end && i < G_N_ELEMENTS(ends); i++) {
        if (!g_str_has_prefix(line, ends[i].word))
            continue;
        *line_end = '\0';
        char *at = line + strlen(ends[i].word);
        int status = (int)g_ascii_strtoll(at, &at, 10);
        *end = (struct run_end){ends[i].kind, ends[i].fault ? STATUS_CANNOT_RUN : status,
                                .fault = ends[i].fault};
        end->ended_ms = g_ascii_strtoll(at, &at, 10);
        end->detail = *g_strchug(at) ? at : NULL;
        return true;
    }
    return false;
}

static void parse_usage(const char *text, const char *id, struct run_end *end)
{
    g_autofree char *start = g_strconcat("\n" RECORD_USED, id, " ", NULL);
    char *at = strstr(text, start);
    if (!at)
        return;
    end->cpu_micros = g_ascii_strtoll(at + strlen(start), &at, 10);
    end->max_rss_kib = g_ascii_strtoll(at, NULL, 10);
}

int run_files_read(int folder, const char *id, struct run_record *record)
{
    *record = (struct run_record){0};
    int file = openat(folder, id, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? 0 : -1;
    ssize_t size = read(file, record->text, sizeof record->text - 1);
    close(file);
    /* A power cut can bring back what a spare held before, which names another job. */
    g_autofree char *start = g_strconcat(RECORD_ENDED, id, " ", NULL);
    char *ended = strstr(record->text, start);
    record->exists = true;
    /* A watcher that cannot write its whole first line starts nothing. */
    record->begun = strchr(record->text, '\n') != NULL;
    /* In one that is too long, no sweep could leave an end to be read. */
    record->mark = size < (ssize_t)sizeof record->text - 1 ? record_mark_in(record->text) : 0;
    record->ended = ended && parse_end(ended + strlen(start), &record->end);
    parse_usage(record->text, id, &record->end);
    return size < 0 ? -1 : 0;
}

int run_files_mark_begun(int folder, const char *id, uint64_t mark)
{
    int file = openat(folder, id, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        return -1;
    int result = record_mark(file) ? 0 : record_begin(file, mark);
    close(file);
    return result;
}

int run_files_lack_of_room(int folder, const char *id)
{
    int file = openat(folder, id, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    int cause = fallocate(file, FALLOC_FL_KEEP_SIZE, 0, MAX_RECORD_BYTES) < 0 ? errno : 0;
    close(file);
    return cause == EOPNOTSUPP ? 0 : cause;
}

void run_files_remove(int folder, const char *id)
{
    g_autofree char *control = control_name(id);
    unlinkat(folder, id, 0);
    unlinkat(folder, control, 0);
}

static bool is_unwatched(int folder, const char *id)
{
    int control = run_files_connect(folder, id);
    if (control >= 0)
        close(control);
    return control < 0 && errno == ENXIO;
}

/* Through another link, a later job's record would pass for this one's. */
static bool has_one_name(int folder, const char *id)
{
    struct stat status;
    return fstatat(folder, id, &status, 0) == 0 && status.st_nlink == 1;
}

static bool empty_file(int folder, const char *name)
{
    int file = openat(folder, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return file >= 0 && close(file) == 0;
}

void run_files_retire(int folder, const char *id, struct spare_files *spares)
{
    g_autofree char *spare = g_strdup_printf("%d", spares->count);
    g_autofree char *control = control_name(id), *spare_control = control_name(spare);
    if (spares->count < MAX_SPARES && is_unwatched(folder, id) && has_one_name(folder, id) &&
        renameat(folder, id, spares->folder, spare) == 0 && empty_file(spares->folder, spare) &&
        renameat(folder, control, spares->folder, spare_control) == 0)
        spares->count++;
    else
        run_files_remove(folder, id);
}

void run_files_reuse(int folder, const char *id, struct spare_files *spares)
{
    if (spares->count == 0)
        return;
    g_autofree char *spare = g_strdup_printf("%d", --spares->count);
    g_autofree char *control = control_name(id), *spare_control = control_name(spare);
    if (renameat2(spares->folder, spare_control, folder, control, RENAME_NOREPLACE) == 0)
        renameat2(spares->folder, spare, folder, id, RENAME_NOREPLACE);
}

void run_files_list(int folder, GHashTable *ids)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", folder);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        size_t suffix = g_str_has_suffix(name, CONTROL_SUFFIX) ? strlen(CONTROL_SUFFIX) : 0;
        g_hash_table_add(ids, g_strndup(name, strlen(name) - suffix));
    }
}
