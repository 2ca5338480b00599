/* What the files of src/web share. */
#pragma once

#include "api/routes.h"
#include "web/web.h"

enum { WEB_SECRET_BYTES = 24, WEB_SECRET_SIZE = 2 * WEB_SECRET_BYTES + 1 };

struct web {
    struct api *api;
    struct host *host;
    struct evhttp *server;
    struct evhttp_bound_socket *socket; /* NULL while the page is off. */
    uint16_t port;
    char secret[WEB_SECRET_SIZE];
    struct emulation *emulation; /* The latest, or NULL. */
};

static inline struct web *web_of(const struct exchange *exchange) {
    return exchange->api->extension;
}

/* Generated from src/web/page. The last has no name. */
struct asset {
    const char *name;
    const char *bytes;
    size_t size;
};
extern const struct asset assets[];

/* uploads.c */
handler put_upload, delete_upload;
void uploads_clear(struct web *web);

/* emulation.c */
handler post_emulation, get_emulation, delete_emulation, get_emulation_report;
void emulation_free(struct emulation *emulation); /* Accepts NULL. */
