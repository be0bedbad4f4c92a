#include "contract/slurm_face.h"

#include "base/clock.h"
#include "base/environment.h"

/* Programs take SLURM_JOB_ID for an integer, seed generators with it, and make a port of its last
 * four digits. So a task's number fits 31 bits where it can, and those digits differ both among
 * the tasks of an array and among arrays. */
#define SHORT_BASE INT64_C(1000000000)
#define SHORT_TASKS 10000
#define SHORT_IDS 100000
#define LONG_TASKS INT64_C(10000000000)
#define STRIDE 1009

static int64_t offset_of(int64_t id)
{
    return id % SHORT_TASKS * STRIDE % SHORT_TASKS;
}

int64_t slurm_face_number(struct job_name name)
{
    if (name.task == NO_TASK)
        return name.id;
    int64_t shifted = name.task + offset_of(name.id);
    if (name.id < SHORT_IDS && name.task < SHORT_TASKS)
        return SHORT_BASE + name.id * SHORT_TASKS + shifted % SHORT_TASKS;
    return name.id * LONG_TASKS + shifted;
}

struct job_name slurm_face_name(int64_t number)
{
    if (number >= SHORT_BASE && number < SHORT_BASE + (int64_t)SHORT_IDS * SHORT_TASKS) {
        int64_t id = (number - SHORT_BASE) / SHORT_TASKS;
        return (struct job_name){id, (int)((number - offset_of(id)) % SHORT_TASKS)};
    }
    int64_t id = number / LONG_TASKS, task = number % LONG_TASKS - offset_of(id);
    if (id > 0 && task >= 0 && task <= INT_MAX)
        return (struct job_name){id, (int)task};
    return (struct job_name){number, NO_TASK};
}

static bool describes_job(const char *variable)
{
    static const char *const starts[] = {
        "JOB",        "ARRAY_",      "STEP",          "CPUS_",          "GPUS",
        "MEM_PER_",   "NTASKS",      "NPROCS=",       "NNODES=",        "NODE",
        "TASK",       "PROCID=",     "LOCALID=",      "GTIDS=",         "SUBMIT_",
        "OPEN_MODE=", "EXPORT_ENV=", "CLUSTER_NAME=", "RESTART_COUNT=", "OVERCOMMIT=",
    };
    for (size_t i = 0; g_str_has_prefix(variable, "SLURM_") && i < G_N_ELEMENTS(starts); i++) {
        if (g_str_has_prefix(variable + strlen("SLURM_"), starts[i]))
            return true;
    }
    return g_str_has_prefix(variable, "SLURMD_NODENAME=");
}

char **slurm_face_forget(char **environment)
{
    char **kept = environment;
    for (char **variable = environment; *variable; variable++) {
        if (describes_job(*variable))
            g_free(*variable);
        else
            *kept++ = *variable;
    }
    *kept = NULL;
    return environment;
}

static const char *visible_gpus(char **environment)
{
    const char *cuda = g_environ_getenv(environment, "CUDA_VISIBLE_DEVICES");
    const char *rocr = g_environ_getenv(environment, "ROCR_VISIBLE_DEVICES");
    return cuda && *cuda ? cuda : rocr && *rocr ? rocr : NULL;
}

static void describe_identity(char ***environment, const struct submission_row *submission,
                              int task)
{
    int64_t number = slurm_face_number((struct job_name){submission->id, task});
    environment_put_number(environment, "SLURM_JOB_ID", number);
    environment_put_number(environment, "SLURM_JOBID", number);
    environment_put(environment, "SLURM_JOB_NAME", submission->name);
    environment_put(environment, "SLURM_JOB_USER", submission->user);
    environment_put_number(environment, "SLURM_JOB_UID", submission->uid);
    environment_put(environment, "SLURM_CLUSTER_NAME", FACE_CLUSTER);
    if (task == NO_TASK)
        return;
    environment_put_number(environment, "SLURM_ARRAY_JOB_ID", submission->id);
    environment_put_number(environment, "SLURM_ARRAY_TASK_ID", task);
    environment_put_number(environment, "SLURM_ARRAY_TASK_COUNT", submission->count);
}

static void describe_node(char ***environment, const struct submission_row *submission)
{
    int cpus = submission->cpus;
    g_autofree char *node = g_strdup(g_environ_getenv(*environment, "FRESHET_NODELIST"));
    environment_put(environment, "SLURM_JOB_NODELIST", node);
    environment_put(environment, "SLURM_NODELIST", node);
    environment_put(environment, "SLURMD_NODENAME", node);
    environment_put(environment, "SLURM_JOB_NUM_NODES", "1");
    environment_put(environment, "SLURM_NNODES", "1");
    environment_put(environment, "SLURM_NODEID", "0");
    environment_put(environment, "SLURM_PROCID", "0");
    environment_put(environment, "SLURM_LOCALID", "0");
    environment_put(environment, "SLURM_GTIDS", "0");
    environment_put_number(environment, "SLURM_CPUS_ON_NODE", cpus);
    environment_put_number(environment, "SLURM_JOB_CPUS_PER_NODE", cpus);
    environment_put_number(environment, "SLURM_TASKS_PER_NODE",
                           submission->tasks ? submission->tasks
                                             : cpus / MAX(submission->cpus_per_task, 1));
    if (!submission->gpus)
        return;
    g_autofree char *gpus = g_strdup(visible_gpus(*environment));
    environment_put_number(environment, "SLURM_GPUS_ON_NODE", submission->gpus);
    environment_put(environment, "SLURM_JOB_GPUS", gpus);
}

char **slurm_face_describe(char **environment, const struct submission_row *submission, int task,
                           int attempt, int64_t limit_ms, int64_t now_ms)
{
    if (!submission->sbatch) {
        const char *cluster = g_environ_getenv(environment, "SLURM_CLUSTER_NAME");
        return g_strcmp0(cluster, FACE_CLUSTER) == 0 ? slurm_face_forget(environment) : environment;
    }
    describe_identity(&environment, submission, task);
    describe_node(&environment, submission);
    environment_put_number(&environment, "SLURM_JOB_START_TIME", now_ms / SECOND_MS);
    if (limit_ms)
        environment_put_number(&environment, "SLURM_JOB_END_TIME", (now_ms + limit_ms) / SECOND_MS);
    if (attempt > 1)
        environment_put_number(&environment, "SLURM_RESTART_COUNT", attempt - 1);
    return environment;
}
