/* The routes of base/web_protocol.h, and the page's search. */
#pragma once

#include <event2/http.h>

#include "daemon/parts.h"

struct listings;

struct listings *listings_create(struct daemon *daemon);
/* Refuses the requests that still wait, so it comes before their server's end. Accepts NULL. */
void listings_destroy(struct listings *listings);
/* False if the path is none of these routes. Otherwise the request is answered in its turn. */
bool listings_take(struct listings *listings, struct evhttp_request *request);
