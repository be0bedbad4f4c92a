/* Nothing here looks a name up, since that would block the event loop. */
#include "cloud/ec2/head_node.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

#define SLURMD_PORT "6818"

char *head_node_hostname(const struct provider_context *context)
{
    const char *controller = context->controller ? context->controller : "";
    g_autofree char *name = g_strndup(controller, strcspn(controller, "(,"));
    return g_strdup(*name && strcmp(name, "localhost") != 0 ? name : g_get_host_name());
}

/* What the pattern's group matches, if a node could call it. */
static char *usable_address(const char *pattern, const char *text)
{
    g_auto(GStrv) parts = g_regex_split_simple(pattern, text ? text : "", 0, 0);
    const char *address = g_strv_length(parts) > 1 ? parts[1] : "";
    bool usable = g_hostname_is_ip_address(address) &&
                  !g_regex_match_simple("^(127\\..*|0\\.0\\.0\\.0|::1?)$", address, 0, 0);
    return usable ? g_strdup(address) : NULL;
}

/* Connecting a datagram socket picks a route and sends nothing. */
static char *own_address_towards(const char *node_address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_DGRAM};
    struct addrinfo *node;
    if (getaddrinfo(node_address, SLURMD_PORT, &hints, &node) != 0)
        return NULL;
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    char text[NI_MAXHOST];
    int fd = socket(node->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool found =
        fd >= 0 && connect(fd, node->ai_addr, node->ai_addrlen) == 0 &&
        getsockname(fd, (struct sockaddr *)&own, &size) == 0 &&
        getnameinfo((struct sockaddr *)&own, size, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0;
    if (fd >= 0)
        close(fd);
    freeaddrinfo(node);
    return found ? g_strdup(text) : NULL;
}

char *head_node_address(const struct provider_context *context, const char *node_address)
{
    char *address = usable_address("^[^(,]*\\((.*?)\\)", context->controller);
    if (!address)
        address = usable_address("^\\[?(.*?)]?:\\d+$", context->config->boot.listen);
    return address ? address : own_address_towards(node_address);
}
