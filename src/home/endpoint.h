/* HOST:PORT as users write it. */
#pragma once

#include "home/home.h"

#include <stdint.h>

enum { DEFAULT_PORT = 4690, HOST_NAME_SIZE = 254, ENDPOINT_TEXT_SIZE = HOST_NAME_SIZE + 8 };

struct endpoint {
    char host[HOST_NAME_SIZE]; /* A name or a numeric address; empty for every interface. */
    uint16_t port;
    bool has_port;
};

/* "node1:4690", "192.0.2.1", "[2001:db8::1]:4690", "2001:db8::1", ":4690", "4690" or "". */
bool endpoint_parse(const char *text, struct endpoint *endpoint, GError **error);
/* Returns `text`. */
const char *endpoint_to_text(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_SIZE]);
bool endpoint_host_is_valid(const char *host);
