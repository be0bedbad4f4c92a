/* A message that carries open files over a Unix socket. Neither call waits. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define MAX_PARCEL_FILES 3

/* -1 with errno set on failure. The files stay the caller's. */
int parcel_send(int socket, const void *body, size_t size, const int *files, size_t count);
/* Returns as recv() does. Of the `count` files, those that did not come are -1, and the others are
 * the caller's to close. */
ssize_t parcel_receive(int socket, void *body, size_t room, int *files, size_t count);
