/* A cancellation is one byte. Any other message is its verb and the bytes of its value. */
#include "run/control.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool has_value(int verb)
{
    return verb == CONTROL_LIMIT || verb == CONTROL_SIGNAL || verb == CONTROL_SIGNAL_LEADER ||
           verb == CONTROL_SIGNAL_STEPS;
}

bool control_send(int fifo, struct control_message message)
{
    char bytes[1 + sizeof message.value] = {(char)message.verb};
    memcpy(bytes + 1, &message.value, sizeof message.value);
    size_t size = has_value(message.verb) ? sizeof bytes : 1;
    return TEMP_FAILURE_RETRY(write(fifo, bytes, size)) == (ssize_t)size;
}

bool control_receive(int fifo, struct control_message *message)
{
    unsigned char verb;
    if (read(fifo, &verb, 1) != 1)
        return false;
    *message = (struct control_message){has_value(verb) ? verb : CONTROL_CANCEL};
    return !has_value(verb) ||
           read(fifo, &message->value, sizeof message->value) == sizeof message->value;
}
