/* Knows slurm.conf's syntax but not its keys, so that any release's file can be read. */
#include "slurm/conf.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/file.h"
#include "base/span.h"
#include "base/text.h"

#define MAX_TOTAL_BYTES (32 << 20)
#define MAX_ENTRIES 1500000
#define MAX_FILES 10000
#define MAX_INCLUDE_DEPTH 16
#define DEFAULT_KILL_WAIT_S 30
#define LONGEST_TIMEOUT_S 65535 /* which is how Slurm stores INFINITE */
#define SPACES " \t\r\v\f"

struct slurm_conf {
    const char *path;
    GPtrArray *entries, *files;
    GStringChunk *strings;
    size_t total_bytes;
    int entry_count;
    struct error failure; /* what stopped the reading, else the first; or it has no kind */
    bool is_cut_short;
};

/* Whether a line is among those of `freshet slurm-conf`, and whether a comment closes them. */
enum block { BLOCK_NONE, BLOCK_CLOSED, BLOCK_UNCLOSED };

struct place {
    const char *file;
    int line;
    int depth;
    bool generated;
};

static int read_file(struct slurm_conf *conf, const char *path, int depth, struct error *err);

static void entry_free(void *data)
{
    struct slurm_conf_entry *entry = data;
    if (entry->options)
        g_ptr_array_unref(entry->options);
    g_free(entry);
}

static bool takes_options(const char *key)
{
    static const char *const keys[] = {"NodeName",  "PartitionName", "NodeSet",
                                       "DownNodes", "FrontendName",  "PowerAction"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (g_ascii_strcasecmp(key, keys[i]) == 0)
            return true;
    return false;
}

/* Moves `*at` past one Key=Value or Key="Value". */
static bool read_pair(const char **at, struct span *key, struct span *value)
{
    *key = (struct span){*at, *at + strspn(*at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.")};
    const char *equals = key->end + strspn(key->end, SPACES "+*/-");
    if (key->start == key->end || *equals != '=')
        return false;
    const char *start = equals + 1 + strspn(equals + 1, SPACES);
    const char *closing = *start == '"' ? strchr(start + 1, '"') : NULL;
    *value = closing ? (struct span){start + 1, closing}
                     : (struct span){start, start + strcspn(start, SPACES)};
    *at = closing ? closing + 1 : value->end;
    *at += strspn(*at, SPACES);
    return true;
}

static int read_pairs(struct slurm_conf *conf, const char *at, struct place place,
                      struct error *err)
{
    GPtrArray *entries = conf->entries;
    while (*at) {
        struct span key, value;
        if (!read_pair(&at, &key, &value)) {
            g_autofree char *shown = text_printable(at, 40);
            return error_set(err, ERROR_INVALID, "%s:%d: expected Key=Value, not \"%s\"",
                             place.file, place.line, shown);
        }
        if (++conf->entry_count > MAX_ENTRIES)
            return error_set(err, ERROR_INVALID, "%s: more than %d settings", place.file,
                             MAX_ENTRIES);
        struct slurm_conf_entry *entry = g_new(struct slurm_conf_entry, 1);
        *entry = (struct slurm_conf_entry){span_keep(key, conf->strings),
                                           span_keep(value, conf->strings), place.file, place.line,
                                           place.generated};
        g_ptr_array_add(entries, entry);
        if (entries == conf->entries && takes_options(entry->key))
            entries = entry->options = g_ptr_array_new_with_free_func(entry_free);
    }
    return 0;
}

static char *path_beside(const char *file, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(file);
    return *name == '/' ? g_strdup(name) : g_build_filename(folder, name, NULL);
}

/* Slurm 22.05 starts from the including file's folder, and 24.11 from that of slurm.conf. */
static char *locate_include(const struct slurm_conf *conf, const char *name, const char *including)
{
    g_autofree char *near = path_beside(including, name);
    return access(near, F_OK) == 0 ? g_steal_pointer(&near) : path_beside(conf->path, name);
}

static int read_include(struct slurm_conf *conf, const char *written, struct place place,
                        struct error *err)
{
    if (place.depth == MAX_INCLUDE_DEPTH)
        return error_set(err, ERROR_INVALID, "%s:%d: includes nest too deeply, or in a circle",
                         place.file, place.line);
    g_autoptr(GString) name = g_string_new(written);
    const char *cluster = slurm_conf_value(conf, "ClusterName");
    if (cluster) {
        g_autofree char *lower = g_ascii_strdown(cluster, -1);
        g_string_replace(name, "%c", lower, 0);
    }
    g_autofree char *path = locate_include(conf, name->str, place.file);
    if (conf->files->len == MAX_FILES)
        return error_set(err, ERROR_INVALID, "%s: too much is included", place.file);
    g_ptr_array_add(conf->files, g_string_chunk_insert(conf->strings, path));
    if (access(path, R_OK) == 0)
        return read_file(conf, path, place.depth + 1, err);
    const char *cause = strpbrk(name->str, "*?[")
                            ? "Slurm expands no patterns, so each file needs an Include of its own"
                            : g_strerror(errno);
    if (!conf->failure.kind)
        error_set(&conf->failure, ERROR_INVALID, "%s:%d: cannot include %s: %s", place.file,
                  place.line, path, cause);
    return 0;
}

static int read_line(struct slurm_conf *conf, char *line, struct place place, struct error *err)
{
    static const char include[] = "include";
    size_t length = strlen(include);
    g_strstrip(line);
    if (g_ascii_strncasecmp(line, include, length) == 0 && g_ascii_isspace(line[length]))
        return read_include(conf, g_strchug(line + length), place, err);
    return read_pairs(conf, line, place, err);
}

/* Appends `line` without its comment and escapes. True if the next line continues it. */
static bool append_line(GString *joined, struct span line)
{
    for (const char *at = line.start; at < line.end && *at != '#'; at++) {
        if (*at == '\\') {
            const char *next = at + 1 + strspn(at + 1, SPACES);
            if (next >= line.end || (*next == '#' && next > at + 1))
                return true;
            at++;
        }
        g_string_append_c(joined, *at);
    }
    return false;
}

/* The first release printed no closing comment. Its lines end before the first that it would not
 * have printed. */
static bool is_generated(enum block *block, struct span line, const char *settings)
{
    static const char printed[] =
        "^(Resume(Program|FailProgram|Rate|Timeout)|Suspend(Program|Rate|Timeout|ExcNodes|Time)|"
        "PrologSlurmctld|TreeWidth|PrivateData|GresTypes|NodeName=\\S+ State=CLOUD CPUs|"
        "PartitionName=\\S+ Nodes=\\S+ SuspendTime)=";
    bool is_blank = !settings[strspn(settings, SPACES)];
    if (span_skip(&line, CONF_GENERATED_START))
        *block = span_skip(&line, CONF_GENERATED_NOTE) ? BLOCK_CLOSED : BLOCK_UNCLOSED;
    else if (span_skip(&line, CONF_GENERATED_END) ||
             (*block == BLOCK_UNCLOSED && !is_blank &&
              !g_regex_match_simple(printed, settings, G_REGEX_RAW, 0)))
        *block = BLOCK_NONE;
    return *block != BLOCK_NONE;
}

static int read_file(struct slurm_conf *conf, const char *path, int depth, struct error *err)
{
    g_autoptr(GString) text = file_read(path, MAX_TOTAL_BYTES, err);
    if (!text)
        return error_wrap(err, "%s", path);
    if ((conf->total_bytes += text->len) > MAX_TOTAL_BYTES)
        return error_set(err, ERROR_INVALID, "%s: too much is included", path);
    if (strlen(text->str) != text->len)
        return error_set(err, ERROR_INVALID, "%s: holds NUL bytes; save it as UTF-8", path);

    struct place place = {g_string_chunk_insert(conf->strings, path), 1, depth};
    g_autoptr(GString) joined = g_string_new(NULL);
    enum block block = BLOCK_NONE;
    struct span rest = file_without_mark(span_of(text->str)), line;
    for (int number = 1; span_next(&rest, "\n", &line); number++) {
        const char *carriage_return = span_find(line, "\r");
        if (carriage_return && carriage_return + strspn(carriage_return, SPACES) < line.end)
            return error_set(err, ERROR_INVALID, "%s:%d: lines must end in LF or CRLF, not CR",
                             path, number);
        if (append_line(joined, line) && span_length(rest) > 0)
            continue;
        place.generated = is_generated(&block, line, joined->str);
        if (read_line(conf, joined->str, place, err) < 0)
            return -1;
        g_string_truncate(joined, 0);
        place.line = number + 1;
    }
    return 0;
}

struct slurm_conf *slurm_conf_read(const char *path)
{
    struct slurm_conf *conf = g_new0(struct slurm_conf, 1);
    conf->entries = g_ptr_array_new_with_free_func(entry_free);
    conf->files = g_ptr_array_new();
    conf->strings = g_string_chunk_new(4096);
    conf->path = g_string_chunk_insert(conf->strings, path);
    g_ptr_array_add(conf->files, (char *)conf->path);
    struct error err;
    conf->is_cut_short = read_file(conf, path, 0, &err) < 0;
    if (conf->is_cut_short)
        conf->failure = err;
    return conf;
}

struct slurm_conf *slurm_conf_load(const char *path, struct error *err)
{
    struct slurm_conf *conf = slurm_conf_read(path);
    if (!conf->failure.kind)
        return conf;
    error_set(err, conf->failure.kind, "%s", conf->failure.text);
    slurm_conf_free(conf);
    return NULL;
}

void slurm_conf_free(struct slurm_conf *conf)
{
    if (!conf)
        return;
    g_ptr_array_unref(conf->entries);
    g_ptr_array_unref(conf->files);
    g_string_chunk_free(conf->strings);
    g_free(conf);
}

const struct error *slurm_conf_failure(const struct slurm_conf *conf)
{
    return conf->failure.kind ? &conf->failure : NULL;
}

bool slurm_conf_lacks_only(const struct slurm_conf *conf, const char *include)
{
    EACH (const char, path, conf->files) {
        if (access(path, R_OK) < 0 && (errno != ENOENT || !g_str_equal(path, include)))
            return false;
    }
    return !conf->is_cut_short;
}

const GPtrArray *slurm_conf_files(const struct slurm_conf *conf)
{
    return conf->files;
}

bool slurm_conf_is(const struct slurm_conf_entry *entry, const char *key)
{
    return g_ascii_strcasecmp(entry->key, key) == 0;
}

const GPtrArray *slurm_conf_entries(const struct slurm_conf *conf)
{
    return conf->entries;
}

GPtrArray *slurm_conf_sites_entries(const GPtrArray *entries, const char *usual_file)
{
    g_autofree char *ending = g_strconcat("/", usual_file, NULL);
    GPtrArray *kept = g_ptr_array_new();
    for (guint i = 0; entries && i < entries->len; i++) {
        struct slurm_conf_entry *entry = entries->pdata[i];
        if (!entry->generated && !g_str_has_suffix(entry->file, ending))
            g_ptr_array_add(kept, entry);
    }
    return kept;
}

const struct slurm_conf_entry *slurm_conf_find(const GPtrArray *entries, const char *key)
{
    for (guint i = entries ? entries->len : 0; i-- > 0;) {
        const struct slurm_conf_entry *entry = entries->pdata[i];
        if (slurm_conf_is(entry, key))
            return entry;
    }
    return NULL;
}

const char *slurm_conf_value(const struct slurm_conf *conf, const char *key)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(conf->entries, key);
    return entry ? entry->value : NULL;
}

static const char *first_controller(const struct slurm_conf *conf)
{
    EACH (const struct slurm_conf_entry, entry, conf->entries)
        if (slurm_conf_is(entry, "SlurmctldHost"))
            return entry->value;
    return slurm_conf_value(conf, "ControlMachine");
}

/* Raises `*timeout_s` to the ResumeTimeout among `entries`, if there is one. */
static int raise_timeout(const GPtrArray *entries, int64_t *timeout_s, struct error *err)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(entries, "ResumeTimeout");
    if (!entry)
        return 0;
    char *end;
    int64_t seconds = g_ascii_strtoll(entry->value, &end, 0); /* to Slurm, 010 is 8 */
    if (!g_ascii_strcasecmp(end, "INFINITE") || !g_ascii_strcasecmp(end, "UNLIMITED"))
        seconds = LONGEST_TIMEOUT_S;
    else if (*end || end == entry->value || seconds < 0 || seconds > LONGEST_TIMEOUT_S)
        return error_set(err, ERROR_INVALID, "%s:%d: ResumeTimeout must be 0 to %d seconds",
                         entry->file, entry->line, LONGEST_TIMEOUT_S);
    *timeout_s = MAX(*timeout_s, seconds);
    return 0;
}

/* INFINITE and negative numbers say never. */
static void lower_suspend_time(const GPtrArray *entries, int64_t *shortest_ms)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(entries, "SuspendTime");
    int64_t seconds = entry ? MIN(g_ascii_strtoll(entry->value, NULL, 0), INT32_MAX) : 0;
    if (seconds > 0 && (!*shortest_ms || seconds * SECOND_MS < *shortest_ms))
        *shortest_ms = seconds * SECOND_MS;
}

int slurm_conf_settings(const struct slurm_conf *conf, struct slurm_settings *settings,
                        struct error *err)
{
    const char *cluster = slurm_conf_value(conf, "ClusterName"), *host = first_controller(conf);
    if (!cluster || !*cluster)
        return error_set(err, ERROR_INVALID, "%s: ClusterName is not set", conf->path);
    if (!host || !*host)
        return error_set(err, ERROR_INVALID, "%s: SlurmctldHost is not set", conf->path);

    int64_t timeout_s = slurm_conf_value(conf, "ResumeTimeout") ? 0 : DEFAULT_RESUME_TIMEOUT_S;
    if (raise_timeout(conf->entries, &timeout_s, err) < 0)
        return -1;
    EACH (const struct slurm_conf_entry, entry, conf->entries)
        if (raise_timeout(entry->options, &timeout_s, err) < 0)
            return -1;
    settings->resume_timeout_ms = timeout_s * SECOND_MS;
    settings->shortest_suspend_ms = 0;
    lower_suspend_time(conf->entries, &settings->shortest_suspend_ms);
    EACH (const struct slurm_conf_entry, entry, conf->entries)
        lower_suspend_time(entry->options, &settings->shortest_suspend_ms);
    const char *kill_wait = slurm_conf_value(conf, "KillWait");
    int64_t kill_wait_s = kill_wait ? g_ascii_strtoll(kill_wait, NULL, 0) : DEFAULT_KILL_WAIT_S;
    settings->kill_wait_ms = CLAMP(kill_wait_s, 0, LONGEST_TIMEOUT_S) * SECOND_MS;
    g_strlcpy(settings->controller, host, sizeof settings->controller);

    /* Without the (address) and the letter case: changing those must not disown the instances. */
    g_autofree char *identity = g_strdup_printf("%s\n%.*s", cluster, (int)strcspn(host, "("), host);
    g_autofree char *lower = g_ascii_strdown(identity, -1);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, lower, -1);
    g_strlcpy(settings->owner, hash, sizeof settings->owner);
    return 0;
}
