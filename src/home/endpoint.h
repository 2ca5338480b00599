/* HOST:PORT as users write it, and the ones at which this peer can be reached. */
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

/* Where the peer listened and what it advertised when it last started. */
bool endpoint_remember(const char *home, const struct endpoint *listening, const char *advertise,
                       GError **error);
/* False if it has never started. */
bool endpoint_recall(const char *home, struct endpoint *listening);

/* What others can try, best first: the advertised endpoint, or the one listened on, or else each
 * interface's address and the machine's name. Free with g_strfreev. */
char **endpoint_list_own(const char *home, GError **error);
