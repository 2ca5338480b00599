/* A file server whose bandwidth is divided equally among the transfers under way. */
#pragma once

#include "emulator/model/events.h"

struct file_server;

struct file_server *file_server_new(struct events *events, double bytes_per_s);
void file_server_free(struct file_server *server);

/* Schedules `done` once the bytes have moved, but not before `earliest_us`. */
void file_server_move(struct file_server *server, double bytes, int64_t earliest_us,
                      struct event *done);
/* Does nothing if no transfer waits to schedule `done`. */
void file_server_abandon(struct file_server *server, const struct event *done);
