#include "run/parcel.h"

#include <string.h>
#include <sys/socket.h>

struct envelope {
    struct msghdr header;
    struct iovec body;
    _Alignas(struct cmsghdr) char files[CMSG_SPACE(MAX_PARCEL_FILES * sizeof(int))];
};

/* The length leaves no padding, in which the kernel could put one file more. */
static void envelope_init(struct envelope *envelope, const void *body, size_t size, size_t count)
{
    *envelope = (struct envelope){
        .header = {.msg_iov = &envelope->body,
                   .msg_iovlen = 1,
                   .msg_control = envelope->files,
                   .msg_controllen = CMSG_LEN(count * sizeof(int))},
        .body = {(void *)body, size},
    };
}

int parcel_send(int socket, const void *body, size_t size, const int *files, size_t count)
{
    struct envelope envelope;
    envelope_init(&envelope, body, size, count);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), files, count * sizeof(int));
    return sendmsg(socket, &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

ssize_t parcel_receive(int socket, void *body, size_t room, int *files, size_t count)
{
    struct envelope envelope;
    envelope_init(&envelope, body, room, count);
    for (size_t i = 0; i < count; i++)
        files[i] = -1;
    ssize_t size = recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&envelope.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(files, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return size;
}
