/* The asking side of a link's file channel. */
#pragma once

#include "files/state.h"
#include "files/transfer/frame.h"

/* `payload` is NULL unless the status is REPLY_OK, and may be drained. */
typedef void reply_handler(void *owner, enum reply_status status, struct evbuffer *payload);

/* `payload` may be NULL. False if the link is closed. */
bool frame_send(struct files *files, link_id link, struct frame frame, struct evbuffer *payload);

/* Numbers and sends the request. `handler` is called once, later, unless `owner` is forgotten. */
void transfer_client_ask(struct files *files, link_id link, const struct frame *request,
                         reply_handler *handler, void *owner);
void transfer_client_forget(struct files *files, link_id link, const void *owner);

void transfer_client_on_reply(struct files *files, link_id link, const struct frame *reply,
                              struct evbuffer *payload);
void transfer_client_on_closed(struct files *files, link_id link);

/* Words a status other than REPLY_OK, where `what` is what was asked for. Returns false. */
bool reply_fail(enum reply_status status, const char *what, GError **error);
