/* Preloaded into a fake machine's programs, which then call from and listen on $OWN_ADDRESS like a
 * real one's. The metadata service knows a machine by that address, and so does Slurm from 23.11.
 * And what Slurm still sends to a node's dead machine must not reach its next one. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static long bind_to_own_address(int fd, in_port_t port)
{
    const char *address = getenv("OWN_ADDRESS");
    struct sockaddr_in own = {AF_INET, port};
    if (!address || inet_pton(AF_INET, address, &own.sin_addr) != 1)
        return -1;
    return syscall(SYS_bind, fd, &own, sizeof own);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    /* On any other kind of socket, or one that is bound, this fails and changes nothing. */
    bind_to_own_address(fd, 0);
    return (int)syscall(SYS_connect, fd, addr, len);
}

int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    const struct sockaddr_in *asked = addr.__sockaddr_in__;
    if (asked->sin_family == AF_INET && asked->sin_addr.s_addr == INADDR_ANY && asked->sin_port &&
        bind_to_own_address(fd, asked->sin_port) == 0)
        return 0;
    return (int)syscall(SYS_bind, fd, addr, len);
}
