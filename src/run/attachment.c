#include "run/attachment.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "run/parcel.h"

#define BACKLOG 16

static int discard(int file, int cause)
{
    close(file);
    errno = cause;
    return -1;
}

static int open_socket(const char *token, int type, bool binds)
{
    struct sockaddr_un address = {AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "freshet-%s-%.64s",
                          type == SOCK_DGRAM ? "beacon" : "run", token);
    socklen_t size = (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length;
    int file = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file < 0)
        return -1;
    const struct sockaddr *name = (const struct sockaddr *)&address;
    int result = binds ? bind(file, name, size) : connect(file, name, size);
    return result < 0 ? discard(file, errno) : file;
}

static int keep_if_peer_is(int connection, uid_t uid)
{
    struct ucred peer;
    if (connection < 0)
        return -1;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return discard(connection, errno);
    return peer.uid == uid ? connection : discard(connection, ECONNREFUSED);
}

int attachment_listen(const char *token)
{
    int file = open_socket(token, SOCK_SEQPACKET, true);
    return file >= 0 && listen(file, BACKLOG) < 0 ? discard(file, errno) : file;
}

/* Connecting to a datagram socket asks nothing of its owner, who may be suspended. */
int attachment_open_beacon(const char *token)
{
    return open_socket(token, SOCK_DGRAM, true);
}

bool attachment_is_abandoned(const char *token)
{
    int file = open_socket(token, SOCK_DGRAM, false);
    if (file >= 0)
        close(file);
    return file < 0 && errno == ECONNREFUSED;
}

int attachment_accept(int listener)
{
    return keep_if_peer_is(accept4(listener, NULL, NULL, SOCK_CLOEXEC), geteuid());
}

int attachment_connect(const char *token, uid_t uid)
{
    uid_t own = geteuid();
    if (uid != own && seteuid(uid) < 0)
        return -1;
    int file = open_socket(token, SOCK_SEQPACKET, false);
    if (uid != own && seteuid(own) < 0)
        return discard(file, errno);
    return keep_if_peer_is(file, uid);
}

int attachment_send_streams(int connection, const int streams[STANDARD_STREAMS], bool is_terminal)
{
    return parcel_send(connection, &(char){(char)is_terminal}, 1, streams, STANDARD_STREAMS);
}

int attachment_take_streams(const char *token)
{
    char is_terminal;
    int streams[STANDARD_STREAMS];
    int connection = attachment_connect(token, geteuid());
    if (connection < 0 ||
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){connection, POLLIN}, 1, -1)) < 0 ||
        parcel_receive(connection, &is_terminal, 1, streams, STANDARD_STREAMS) < 0)
        return -1;
    if (streams[STANDARD_STREAMS - 1] < 0)
        return discard(connection, ECONNRESET);
    for (int i = 0; i < STANDARD_STREAMS; i++) {
        if (dup2(streams[i], i) < 0)
            return -1;
    }
    return is_terminal ? ioctl(STDIN_FILENO, TIOCSCTTY, 0) : 0;
}
