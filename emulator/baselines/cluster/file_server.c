/* Processor sharing. All transfers advance at the same rate, so one running count of bytes serves
 * them all. Each ends when the count reaches its `finish_bytes`. */
#include "emulator/baselines/cluster/file_server.h"

#include <glib.h>
#include <math.h>

struct transfer {
    double finish_bytes;
    uint64_t number;
    int64_t earliest_us;
    struct event *done;
};

struct file_server {
    struct events *events;
    double bytes_per_s;
    double served_bytes; /* The running count, as of `counted_us`. */
    int64_t counted_us;
    uint64_t started;
    GTree *by_finish;
    GHashTable *by_event;
    struct event next_end;
};

static int compare_finishes(const void *a, const void *b) {
    const struct transfer *first = a, *second = b;
    if (first->finish_bytes != second->finish_bytes)
        return first->finish_bytes < second->finish_bytes ? -1 : 1;
    return (first->number > second->number) - (first->number < second->number);
}

static struct transfer *first_to_end(const struct file_server *server) {
    GTreeNode *node = g_tree_node_first(server->by_finish);
    return node ? g_tree_node_key(node) : NULL;
}

static double share_bytes_per_s(const struct file_server *server) {
    return server->bytes_per_s / g_tree_nnodes(server->by_finish);
}

static void count_served(struct file_server *server) {
    if (first_to_end(server))
        server->served_bytes +=
            share_bytes_per_s(server) * seconds_of(server->events->now_us - server->counted_us);
    server->counted_us = server->events->now_us;
}

static void await_next_end(struct file_server *server) {
    const struct transfer *next = first_to_end(server);
    if (!next) {
        event_cancel(server->events, &server->next_end);
        return;
    }
    double left_s = fmax(next->finish_bytes - server->served_bytes, 0) / share_bytes_per_s(server);
    event_schedule(server->events, &server->next_end,
                   server->events->now_us + microseconds_of(left_s));
}

void file_server_abandon(struct file_server *server, const struct event *done) {
    const struct transfer *transfer = g_hash_table_lookup(server->by_event, done);
    if (!transfer)
        return;
    count_served(server);
    g_tree_remove(server->by_finish, transfer);
    g_hash_table_remove(server->by_event, done);
    await_next_end(server);
}

static void on_next_end(void *owner) {
    struct file_server *server = owner;
    const struct transfer *transfer = first_to_end(server);
    event_schedule(server->events, transfer->done, transfer->earliest_us);
    file_server_abandon(server, transfer->done);
}

void file_server_move(struct file_server *server, double bytes, int64_t earliest_us,
                      struct event *done) {
    if (bytes == 0 || isinf(server->bytes_per_s)) {
        event_schedule(server->events, done, earliest_us);
        return;
    }
    count_served(server);
    struct transfer *transfer = g_new(struct transfer, 1);
    *transfer =
        (struct transfer){server->served_bytes + bytes, server->started++, earliest_us, done};
    g_tree_insert(server->by_finish, transfer, NULL);
    g_hash_table_insert(server->by_event, done, transfer);
    await_next_end(server);
}

struct file_server *file_server_new(struct events *events, double bytes_per_s) {
    struct file_server *server = g_new(struct file_server, 1);
    *server = (struct file_server){
        .events = events,
        .bytes_per_s = bytes_per_s,
        .by_finish = g_tree_new(compare_finishes),
        .by_event = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .next_end = event_of(on_next_end, server),
    };
    return server;
}

void file_server_free(struct file_server *server) {
    g_tree_unref(server->by_finish);
    g_hash_table_unref(server->by_event);
    g_free(server);
}
