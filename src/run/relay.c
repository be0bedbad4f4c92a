#include "run/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "run/contract.h"
#include "run/control.h"
#include "run/record.h"
#include "run/watchers.h"

struct search {
    const char *id;
    uint64_t mark;
    bool found; /* it, or one that cannot be told from it */
    int record; /* the watcher's own, as is the next; or -1 */
    int control;
};

static void consider(const struct live_watcher *watcher, void *arg)
{
    struct search *search = arg;
    bool may_be_it =
        watcher->mark ? watcher->mark == search->mark : strcmp(watcher->id, search->id) == 0;
    if (!may_be_it || search->record >= 0)
        return;
    search->found = true;
    if (!watcher->mark)
        return;
    search->control = watcher_reopen(watcher, WATCHER_CONTROL, O_WRONLY);
    search->record = watcher_reopen(watcher, WATCHER_RECORD, O_RDONLY);
}

static void await_exit(int control)
{
    struct pollfd files[] = {{control}, {WATCHER_CONTROL, POLLIN}};
    while (!files[0].revents) {
        struct control_message message;
        if (poll(files, 2, -1) > 0 && control_receive(WATCHER_CONTROL, &message))
            control_send(control, message);
    }
}

bool relay_finds_job_abandoned(const char *id, uint64_t mark)
{
    struct search search = {id, mark, .record = -1, .control = -1};
    bool saw_all = watchers_visit(getuid(), consider, &search) == 0;
    if (!search.found)
        return saw_all;
    /* The watcher may have gone on to another job, which is not ours to cancel. */
    if (search.control >= 0 && record_mark(search.record) == mark)
        await_exit(search.control);
    char text[MAX_RECORD_BYTES] = "";
    const char *end =
        pread(search.record, text, sizeof text - 1, 0) > 0 && record_mark_in(text) == mark
            ? strstr(text, "\n" RECORD_ENDED)
            : NULL;
    const char *used = strstr(text, "\n" RECORD_USED);
    if (end && strchr(end + 1, '\n'))
        record_append(WATCHER_RECORD, (used ? used : end) + 1);
    return false;
}
