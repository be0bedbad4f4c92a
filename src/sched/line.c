/* The line of waiting jobs. Each user has a list, by priority. A pass merges them: by an
 * administrator's priorities, then with fair order by the users' shares, and then by turn. */
#include "sched/merge.h"
#include "sched/state.h"
#include "sched/turns.h"

struct account *account_of(struct scheduler *scheduler, uint32_t user)
{
    EACH (struct account, account, scheduler->accounts) {
        if (account->user == user)
            return account;
    }
    struct account *account = g_new0(struct account, 1);
    account->user = user;
    account->top_arrival = INT_MIN;
    account->latest_of = g_hash_table_new(NULL, NULL);
    g_ptr_array_add(scheduler->accounts, account);
    return account;
}

void account_free(void *data)
{
    struct account *account = data;
    g_clear_pointer(&account->turns, g_sequence_free);
    g_hash_table_unref(account->latest_of);
    g_free(account);
}

/* With one place for all, an array whose tasks have several priorities would cost a walk for each.
 */
static struct sched_job *latest_like(const struct account *account, const struct sched_job *job)
{
    return job->priority ? g_hash_table_lookup(account->latest_of, GINT_TO_POINTER(job->priority))
                         : account->latest;
}

static void pass_on_latest(struct account *account, const struct sched_job *job)
{
    if (account->latest == job)
        account->latest = job->next;
    if (!job->priority || latest_like(account, job) != job)
        return;
    struct sched_job *heir =
        job->next && job->next->priority == job->priority ? job->next : job->previous;
    if (heir && heir->priority == job->priority)
        g_hash_table_insert(account->latest_of, GINT_TO_POINTER(job->priority), heir);
    else
        g_hash_table_remove(account->latest_of, GINT_TO_POINTER(job->priority));
}

/* The job to put it behind, or NULL. It searches from three places at once: new jobs go last, and
 * those freed by a dependency near the front, or beside one that was freed with them. */
static struct sched_job *find_place(const struct account *account, const struct sched_job *job)
{
    struct sched_job *front = account->first, *back = account->last;
    struct sched_job *near = latest_like(account, job);
    near = near ? near : back;
    for (;; front = front->next, back = back->previous) {
        if (!back || own_order_compare(back, job) <= 0)
            return back;
        if (own_order_compare(front, job) > 0)
            return front->previous;
        bool is_behind = own_order_compare(near, job) > 0;
        if (!is_behind && own_order_compare(near->next, job) > 0)
            return near;
        near = is_behind ? near->previous : near->next;
    }
}

void line_insert(struct sched_job *job)
{
    struct account *account = job->account;
    job->previous = find_place(account, job);
    job->next = job->previous ? job->previous->next : account->first;
    *(job->previous ? &job->previous->next : &account->first) = job;
    *(job->next ? &job->next->previous : &account->last) = job;
    if (job->priority)
        g_hash_table_insert(account->latest_of, GINT_TO_POINTER(job->priority), job);
    else
        account->latest = job;
    account->prioritised += job->priority != 0;
    if (account->turns)
        turns_add(account->turns, job->order);
}

void line_note_arrival(struct scheduler *scheduler, const struct sched_job *job)
{
    job->account->top_arrival = MAX(job->account->top_arrival, job->priority);
    scheduler->top_arrival = MAX(scheduler->top_arrival, priority_over_all(job));
}

void line_forget_arrivals(struct scheduler *scheduler)
{
    scheduler->top_arrival = INT_MIN;
    EACH (struct account, account, scheduler->accounts)
        account->top_arrival = INT_MIN;
}

static void drop_turn(struct account *account, const struct sched_job *job, bool starts)
{
    if (starts && account->offered == job)
        g_sequence_remove(account->offered_turn);
    else if (starts && account->first == job)
        g_sequence_remove(g_sequence_get_begin_iter(account->turns));
    else
        turns_give_up(account->turns, job->order);
    account->offered = NULL;
    if (g_sequence_is_empty(account->turns))
        g_clear_pointer(&account->turns, g_sequence_free);
}

void line_unlink(struct sched_job *job, bool starts)
{
    struct account *account = job->account;
    account->prioritised -= job->priority != 0;
    if (account->turns)
        drop_turn(account, job, starts);
    if (account->cursor == job)
        account->cursor = job->next;
    pass_on_latest(account, job);
    *(job->previous ? &job->previous->next : &account->first) = job->next;
    *(job->next ? &job->next->previous : &account->last) = job->previous;
    job->previous = job->next = NULL;
}

int64_t job_most_cpus(const struct scheduler *scheduler, const struct job_needs *needs)
{
    return (int64_t)(needs->each.exclusive ? scheduler->most_cores : needs->each.cpus) *
           needs->nodes;
}

void holding_add(struct holding *holding, const struct scheduler *scheduler,
                 const struct job_needs *needs)
{
    holding->cpus += job_most_cpus(scheduler, needs);
    holding->gpus += gpu_parts_of(scheduler, &needs->each) * needs->nodes;
}

bool holding_bars(struct holding holding, const struct scheduler *scheduler,
                  const struct job_needs *needs)
{
    const struct sched_options *options = &scheduler->options;
    holding_add(&holding, scheduler, needs);
    return (options->cpus_per_user && holding.cpus > options->cpus_per_user) ||
           (options->gpus_per_user && needs->each.gpus &&
            holding.gpus > options->gpus_per_user * GPU_PARTS);
}

/* Or a stream of the user's small jobs would keep the limit filled, and the first out for ever. */
struct holding line_holding_before(const struct scheduler *scheduler, const struct sched_job *job)
{
    const struct sched_job *first = job->account->first;
    struct holding holding = {job->account->cpus, job->account->gpus};
    if (first != job && !first->promised && !job->promised &&
        scheduler->options.policy != POLICY_FIRST_FIT)
        holding_add(&holding, scheduler, &first->needs);
    return holding;
}

bool line_over_limit(const struct scheduler *scheduler, const struct sched_job *job)
{
    return holding_bars(line_holding_before(scheduler, job), scheduler, &job->needs);
}

/* With its GPUs in parts, so that a share counts as no more than it is. */
static struct fair_user as_fair_user(const struct account *account)
{
    struct fair_user user = {
        {account->cpus, account->gpus, account->memory_mib}, account->last_start, account->recent};
    user.recent.gpus *= GPU_PARTS;
    return user;
}

/* A job with the turn that it has at present. */
struct standing {
    const struct sched_job *job;
    GSequenceIter *turn; /* NULL for its own */
};

static int64_t turn_of(struct standing standing)
{
    return standing.turn ? turn_at(standing.turn) : standing.job->order;
}

static struct standing first_of(const struct account *account)
{
    return (struct standing){account->first,
                             account->turns ? g_sequence_get_begin_iter(account->turns) : NULL};
}

static struct standing following(struct standing standing)
{
    return (struct standing){standing.job->next,
                             standing.turn ? g_sequence_iter_next(standing.turn) : NULL};
}

static struct standing at_cursor(const struct account *account)
{
    return (struct standing){account->cursor, account->cursor_turn};
}

static void advance_cursor(struct account *account)
{
    account->cursor_turn = following(at_cursor(account)).turn;
    account->cursor = account->cursor->next;
}

static bool goes_before(const struct scheduler *scheduler, struct standing a, struct standing b)
{
    struct fair_amount total = {scheduler->total_cpus, scheduler->total_gpus * GPU_PARTS,
                                scheduler->total_memory_mib};
    int rank = priority_over_all(b.job) - priority_over_all(a.job);
    if (!rank && scheduler->options.fair)
        rank =
            fair_order_compare(as_fair_user(a.job->account), as_fair_user(b.job->account), total);
    return rank ? rank < 0 : turn_of(a) < turn_of(b);
}

void line_rewind(struct scheduler *scheduler)
{
    const struct sched_options *options = &scheduler->options;
    EACH (struct account, account, scheduler->accounts) {
        if (account->prioritised && !account->turns && scheduler->accounts->len > 1) {
            account->turns = turns_new();
            for (const struct sched_job *job = account->first; job; job = job->next)
                turns_add(account->turns, job->order);
        }
        if (options->recent_use && account->first)
            account->recent = options->recent_use(options->arg, account->user);
        account->cursor = account->first;
        account->cursor_turn = first_of(account).turn;
        account->offered = NULL;
        account->skipped = 0;
    }
}

static struct sched_job *next_of_all(struct scheduler *scheduler)
{
    int depth = scheduler->options.policy == POLICY_FCFS ? 1 : scheduler->options.depth;
    struct account *best = NULL;
    EACH (struct account, account, scheduler->accounts) {
        while (account->cursor && line_over_limit(scheduler, account->cursor)) {
            if (++account->skipped < depth)
                advance_cursor(account);
            else
                account->cursor = NULL;
        }
        if (account->cursor &&
            (!best || goes_before(scheduler, at_cursor(account), at_cursor(best))))
            best = account;
    }
    if (!best)
        return NULL;
    struct sched_job *next = best->cursor;
    best->offered = next;
    best->offered_turn = best->cursor_turn;
    advance_cursor(best);
    return next;
}

bool line_is_plain(const struct scheduler *scheduler)
{
    const struct sched_options *options = &scheduler->options;
    return scheduler->accounts->len == 1 && !options->cpus_per_user && !options->gpus_per_user;
}

struct sched_job *line_next(struct scheduler *scheduler)
{
    if (!line_is_plain(scheduler))
        return next_of_all(scheduler);
    /* A deep queue spends most of each pass here, and one user with no limit needs no choosing. */
    struct account *account = scheduler->accounts->pdata[0];
    struct sched_job *next = account->cursor;
    account->cursor = next ? next->next : NULL;
    return next;
}

int line_place(struct scheduler *scheduler, const struct sched_job *job)
{
    int place = 1;
    line_rewind(scheduler);
    struct standing own = first_of(job->account);
    for (; own.job != job; own = following(own))
        place++;
    EACH (struct account, account, scheduler->accounts) {
        for (struct standing other = first_of(account);
             account != job->account && other.job && goes_before(scheduler, other, own);
             other = following(other))
            place++;
    }
    return place;
}

static int compare_cursors(const void *a, const void *b, void *scheduler)
{
    const struct account *first = *(struct account *const *)a;
    const struct account *second = *(struct account *const *)b;
    return goes_before(scheduler, at_cursor(first), at_cursor(second)) ? -1 : 1;
}

/* A job that its user's limit holds back keeps its place, though a pass skips it. */
void scheduler_walk_line(struct scheduler *scheduler,
                         bool (*visit)(const struct sched_job *job, void *arg), void *arg)
{
    line_rewind(scheduler);
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    EACH (struct account, account, scheduler->accounts) {
        if (account->cursor)
            g_ptr_array_add(lines, account);
    }
    g_ptr_array_sort_with_data(lines, compare_cursors, scheduler);
    while (lines->len > 0) {
        struct account *account = lines->pdata[0];
        if (!visit(account->cursor, arg))
            break;
        advance_cursor(account);
        if (account->cursor)
            merge_reorder_first(lines, compare_cursors, scheduler);
        else
            g_ptr_array_remove_index(lines, 0);
    }
}
