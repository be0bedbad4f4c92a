/* freshet local-instance: one instance of the `local` provider, which alone starts it.
 *
 * It asks for its node's name and runs slurmd. It ends when slurmd does, on SIGTERM, or when its
 * switch says so, and takes every process that it started with it, as a machine would. The switch
 * is its standard input, and the provider's folder is its own. */
#include <errno.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/local_switch.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/command.h"
#include "cli/sandbox/fail_boot.h"
#include "config/notice_watcher.h"

#define ASK_TIMEOUT_S 5
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 2000
/* slurmd's boot time can come out a second early, and Slurm ignores one before its request. */
#define BOOT_MS 1000
#define MAX_NAME_BYTES 256
#define MAX_LISTING_BYTES (64 << 20)
#define HTTP_GONE 410

struct instance {
    const char *id;
    const char *config_path;
    const char *listen; /* or NULL */
    struct event_base *events;
    char *node;
    bool discarded;
    int64_t end_ms; /* by the wall clock, once it has had notice; else 0 */
};

static void take_answer(struct evhttp_request *answer, void *arg)
{
    struct instance *instance = arg;
    int status = answer ? evhttp_request_get_response_code(answer) : 0;
    instance->discarded = status == HTTP_GONE;
    if (status == HTTP_OK) {
        char name[MAX_NAME_BYTES] = "";
        evbuffer_remove(evhttp_request_get_input_buffer(answer), name, sizeof name - 1);
        instance->node = g_strdup(g_strstrip(name));
    }
    event_base_loopexit(instance->events, NULL);
}

static void ask_boot_endpoint(struct instance *instance)
{
    g_autofree char *url = g_strconcat("http://", instance->listen, NULL);
    g_autofree char *host = NULL;
    int port = 0;
    if (!g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, &port, NULL))
        return;
    struct evhttp_connection *connection =
        evhttp_connection_base_new(instance->events, NULL, host, (ev_uint16_t)port);
    evhttp_connection_set_timeout(connection, ASK_TIMEOUT_S);
    struct evhttp_request *request = evhttp_request_new(take_answer, instance);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Host", instance->listen);
    g_autofree char *target = g_strconcat("/v1/whoami?instance=", instance->id, NULL);
    if (evhttp_make_request(connection, request, EVHTTP_REQ_GET, target) == 0)
        event_base_dispatch(instance->events);
    evhttp_connection_free(connection);
}

static void ask_listing(struct instance *instance)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_auto(GStrv) environment = g_get_environ();
    struct process_spec spec = {.argv = (const char *[]){self, "instances", "--json", "--config",
                                                         instance->config_path, NULL},
                                .environment = (const char *const *)environment,
                                .timeout_ms = ASK_TIMEOUT_S * SECOND_MS,
                                .max_output_bytes = MAX_LISTING_BYTES};
    struct process_result result;
    process_run(&spec, &result);
    json_auto_t *listing = json_loads(result.output->str, 0, NULL);
    process_result_clear(&result);
    size_t index;
    json_t *row;
    json_array_foreach (json_object_get(listing, "instances"), index, row) {
        if (g_strcmp0(json_string_value(json_object_get(row, "id")), instance->id) == 0)
            instance->node = g_strdup(json_string_value(json_object_get(row, "node")));
    }
}

static bool told_to_end(int wait_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, wait_ms) > 0;
}

/* False if it is to end instead. */
static bool learn_name(struct instance *instance)
{
    instance->events = event_base_new();
    for (int pause_ms = FIRST_PAUSE_MS;
         !instance->node && !instance->discarded && !told_to_end(pause_ms);
         pause_ms = MIN(pause_ms * 2, LONGEST_PAUSE_MS)) {
        if (instance->listen)
            ask_boot_endpoint(instance);
        else
            ask_listing(instance);
    }
    g_clear_pointer(&instance->events, event_base_free);
    return instance->node && !told_to_end(BOOT_MS);
}

static void prepare_child(G_GNUC_UNUSED void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int start_slurmd(char *node, pid_t *pid, struct error *err)
{
    g_autofree char *found = g_find_program_in_path("slurmd");
    /* Without -b, Slurm ignores a machine that booted before it asked for the node. */
    char *argv[] = {found ? found : "/usr/sbin/slurmd", "-D", "-b", "-N", node, NULL};
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, prepare_child, NULL, pid,
                       &failure))
        return error_set(err, ERROR_SYSTEM, "%s", failure->message);
    return 0;
}

/* The very watcher of a cloud's instance. It starts only now, so that an idle sandbox costs none.
 */
static void start_watcher(const struct instance *instance)
{
    g_autofree char *script = g_strconcat(
        "node=$1 id=$2 url=$3 end=$4 memory=/dev/null ask_notice=local_notice\nshift 4\n"
        "local_notice() { notice=spot:$end; }\n",
        notice_watcher_text, NULL);
    g_autofree char *url = g_strconcat("http://", instance->listen, NULL);
    g_autofree char *end = g_strdup_printf("%" G_GINT64_FORMAT, instance->end_ms / SECOND_MS);
    char *id = (char *)instance->id;
    char *argv[] = {"/bin/sh", "-c", script, id, instance->node, id, url, end, NULL};
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, prepare_child, NULL, NULL,
                       &failure))
        log_warning("cannot start the watcher: %s", failure->message);
}

/* False if the switch says to end now. */
static bool take_notice(struct instance *instance)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) != 1 || byte != SWITCH_NOTICE)
        return false;
    instance->end_ms = local_reclaim_ms(".", instance->id);
    if (instance->end_ms <= clock_now().wall_ms)
        return false;
    start_watcher(instance);
    return true;
}

/* False if it is to end. */
static bool take_signal(int signal_fd, pid_t slurmd)
{
    struct signalfd_siginfo signal;
    if (read(signal_fd, &signal, sizeof signal) < 0 || signal.ssi_signo != SIGCHLD)
        return false;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        if (pid == slurmd)
            return false;
    }
    return true;
}

static int time_left_ms(const struct instance *instance)
{
    int64_t left_ms = instance->end_ms - clock_now().wall_ms;
    return instance->end_ms ? (int)CLAMP(left_ms, 0, G_MAXINT) : -1;
}

static void wait_for_the_end(struct instance *instance, int signal_fd, pid_t slurmd)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN}, {signal_fd, POLLIN}};
    while (poll(watched, G_N_ELEMENTS(watched), time_left_ms(instance)) > 0 &&
           (watched[0].revents ? take_notice(instance) : take_signal(signal_fd, slurmd)))
        continue;
}

/* Only our own children are signalled, whose pids cannot be reused before we reap them. */
static void kill_children(void)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
        siginfo_t ignored;
        if (pid > 0 && waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(pid, SIGKILL);
    }
}

/* Each round's orphans become our children, and go in the next. */
static void end_descendants(void)
{
    do {
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        kill_children();
    } while (wait(NULL) > 0);
}

static int run_node(struct instance *instance, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_set(err, ERROR_SYSTEM, "watching the node: %s", g_strerror(errno));
    log_info("this is %s", instance->node);
    pid_t slurmd = 0;
    int result = start_slurmd(instance->node, &slurmd, err);
    if (result == 0)
        wait_for_the_end(instance, signal_fd, slurmd);
    end_descendants();
    close(signal_fd);
    return result;
}

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    char **operands = invocation->operands;
    if (g_strv_length(operands) < 3) {
        error_set(&invocation->error, ERROR_INVALID, "only the local provider runs this command");
        return EXIT_USAGE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    g_setenv("SLURM_CONF", operands[1], TRUE);
    struct instance instance = {
        .id = operands[0], .config_path = operands[2], .listen = operands[3]};
    bool boots = learn_name(&instance) &&
                 !fail_boot_if_staged(instance.config_path, instance.id, instance.node);
    int result = boots ? run_node(&instance, &invocation->error) : 0;
    g_free(instance.node);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command local_instance_command = {
    .name = "local-instance",
    .operands = "ID SLURM_CONF CONFIG [ADDRESS:PORT]",
    .run = run,
};
