/* What freshet-run reads as root: the input is an order, and then a stream of control messages.
 * No text of an order reaches past the file, and each message is written again as it was read. */
#include <sys/mman.h>
#include <unistd.h>

#include "run/control.h"
#include "run/order.h"
#include "support.h"

static size_t count_bytes(char **list, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += strlen(list[i]) + 1;
    g_assert(!list[count]);
    return bytes;
}

static void check_order(int file, size_t size)
{
    struct order order = {0};
    if (order_read(&order, file, NULL, 0) == 0) {
        g_assert(order.attachment && order.argv[0] && !order.as_other_user);
        g_assert(sizeof order.header + (size_t)(order.argv[0] - order.directory) +
                     count_bytes(order.argv, order.header.argument_count) +
                     count_bytes(order.environment, order.header.variable_count) <=
                 size);
    }
    order_clear(&order);
}

static void check_messages(int file)
{
    int ends[2];
    if (pipe(ends) < 0)
        abort();
    for (struct control_message message, again; control_receive(file, &message);) {
        bool came_back = control_send(ends[1], message) && control_receive(ends[0], &again);
        g_assert(came_back && again.verb == message.verb && again.value == message.value);
    }
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    if (file < 0 || pwrite(file, data, size, 0) != (ssize_t)size)
        abort();
    check_order(file, size);
    check_messages(file);
    close(file);
    return 0;
}
