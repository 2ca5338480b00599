#include "seller/connection.h"

#include <assert.h>

/* Idle links stay open: a new one costs a TLS handshake, and an open one is offered work first. */
#define LINGER_US MINUTE_US
/* A link that has just opened must last until the plan that asks on it. */
#define LINGER_BRIEFLY_US MILLISECOND_US
#define CROWDED_US (5 * SECOND_US)
#define FIRST_BACKOFF_US (100 * MILLISECOND_US)

enum { BACKOFF_DOUBLINGS_MAX = 9, COLLISIONS_MAX = 12 };

static int seat_order(const void *a, const void *b, void *unused) {
    const struct held_seat_key *left = a, *right = b;
    int by_job = id_order(&left->job, &right->job, unused);
    return by_job != 0 ? by_job : (left->run > right->run) - (left->run < right->run);
}

struct keeper_connection *connection_find(const struct keeper_connections *table,
                                          const struct public_key *keeper) {
    struct keeper_link *link = keeper_link_to(table->context->outbox, table->listener, keeper);
    return link != NULL ? link->owner : NULL;
}

struct keeper_connection *connection_get(struct keeper_connections *table,
                                         const struct public_key *keeper,
                                         const struct address *address) {
    struct keeper_connection *connection = connection_find(table, keeper);
    if (connection != NULL) {
        keeper_link_hint(&connection->link, address);
        return connection;
    }
    connection = g_new0(struct keeper_connection, 1);
    connection->table = table;
    connection->in_table = member_of(connection);
    connection->seats = g_tree_new_with_data(seat_order, NULL);
    member_join(&connection->in_table, &table->all);
    keeper_link_init(&connection->link, table->context->outbox, keeper, address,
                     table->context->settings->next_seat ? LINGER_US : LINGER_BRIEFLY_US,
                     table->listener, connection);
    return connection;
}

bool connection_is_needed(const struct keeper_connection *connection) {
    return g_tree_nnodes(connection->seats) > 0 || connection->requests.length > 0;
}

void connection_free(struct keeper_connection *connection) {
    assert(!connection_is_needed(connection) && connection->claims == 0);
    keeper_link_clear(&connection->link);
    member_leave(&connection->in_table);
    if (connection->table->last_granter == connection)
        connection->table->last_granter = NULL;
    call_unref(connection->last_granted);
    addition_unref(connection->last_addition);
    g_bytes_unref(connection->last_granted_succession);
    g_tree_unref(connection->seats);
    g_free(connection);
}

void connections_send(struct keeper_connections *table, const struct public_key *keeper,
                      const struct address *address, const struct message *message) {
    const struct seller_context *context = table->context;
    struct keeper_connection *connection = connection_find(table, keeper);
    if (connection == NULL && public_key_equal(keeper, &context->env->key))
        connection = connection_get(table, keeper, &(struct address){0});
    if (connection != NULL && connection->link.open)
        keeper_link_send(&connection->link, message);
    else if (address != NULL)
        outbox_send_note(context->outbox,
                         &(struct contact){env_peer_id(context->env, keeper), *keeper, *address},
                         message);
}

static bool is_news(const struct idleness *now, const struct idleness *told) {
    return now->idle != told->idle ||
           (now->idle &&
            (now->heard != told->heard || memcmp(&now->free, &told->free, sizeof now->free) != 0 ||
             now->room != told->room || (now->room > 0 && !id_equal(&now->family, &told->family))));
}

void connections_note_unasked(struct keeper_connections *table, bool has_room, bool own_inputs) {
    if (has_room)
        table->collisions -= table->collisions > 0;
    else if (own_inputs || ++table->collisions == COLLISIONS_MAX) {
        table->crowded_until_us = env_now(table->context->env) + CROWDED_US;
        table->collisions = 0;
    }
}

void connections_tell_idle(struct keeper_connections *table, struct idleness idleness) {
    bool is_crowded = env_now(table->context->env) < table->crowded_until_us;
    idleness.grade = context_grade(table->context);
    EACH_MEMBER (struct keeper_connection, connection, &table->all) {
        bool tells_room = idleness.idle && (!is_crowded || connection == table->last_granter);
        idleness.room = tells_room ? connection->room : 0;
        idleness.heard = connection->offered;
        if (idleness.room > 0)
            idleness.family = connection->last_granted_family;
        if (!connection->link.open || !is_news(&idleness, &connection->told))
            continue;
        connection->told = idleness;
        /* Not through keeper_link_send, which would keep an unused link open for longer. */
        outbox_send(table->context->outbox, connection->link.id,
                    &(struct message){.type = MESSAGE_IDLE, .idle = idleness});
    }
}

/* The mean jumps up and falls slowly, as queueing too many seats costs more than too few. */
void connection_note_run(struct keeper_connection *connection, int64_t took_us) {
    took_us = MAX(took_us, 1);
    connection->faults = 0;
    if (connection->mean_run_us == 0 || took_us > 16 * connection->mean_run_us)
        connection->mean_run_us = took_us;
    else
        connection->mean_run_us += (took_us - connection->mean_run_us) / 8;
    connection->table->last_mean_run_us = connection->mean_run_us;
}

void connection_note_fault(struct keeper_connection *connection) {
    struct keeper_connections *table = connection->table;
    int64_t backoff_us = FIRST_BACKOFF_US << MIN(connection->faults, BACKOFF_DOUBLINGS_MAX);
    connection->faults++;
    connection->backoff_until_us = env_now(table->context->env) + backoff_us;
    table->backoff_until_us = MAX(table->backoff_until_us, connection->backoff_until_us);
}
