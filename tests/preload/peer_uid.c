/* Preloaded into freshetd when the tests do not run as root, and so have only one user. A client
 * whose socket has the abstract name "uid=N/..." is reported as that user. Preloaded into a
 * client with $PEER_UID set, it gives the client's sockets such a name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static const char prefix[] = "\0uid=";

int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
    int result = (int)syscall(SYS_getsockopt, fd, level, optname, optval, optlen);
    struct sockaddr_un peer = {0};
    socklen_t size = sizeof peer - 1;
    if (result == 0 && level == SOL_SOCKET && optname == SO_PEERCRED &&
        syscall(SYS_getpeername, fd, &peer, &size) == 0 &&
        memcmp(peer.sun_path, prefix, sizeof prefix - 1) == 0)
        ((struct ucred *)optval)->uid = strtoul(peer.sun_path + sizeof prefix - 1, NULL, 10);
    return result;
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    const char *uid = getenv("PEER_UID");
    struct sockaddr_un own = {AF_UNIX};
    /* On any other kind of socket, this fails and changes nothing. */
    if (uid && snprintf(own.sun_path + 1, sizeof own.sun_path - 1, "uid=%s/%d", uid, getpid()) > 0)
        syscall(SYS_bind, fd, &own, sizeof own - 1);
    return (int)syscall(SYS_connect, fd, addr, len);
}
