#include "keeper/query.h"

void *query_start(struct queries *queries, struct session *session, size_t size,
                  const struct read_request *read, const struct op_handlers *handlers) {
    if (!session_add_backlog(session))
        return NULL;
    struct query *query = g_malloc0(size);
    *query = (struct query){
        .all = queries,
        .in_all = member_of(query),
        .op = pending_op_of(handlers, query),
        .link = session->link,
        .asker = session->key,
        .read = *read,
    };
    member_join(&query->in_all, &queries->open);
    outbox_read(queries->sessions->context->outbox, &query->op, read);
    return query;
}

void query_reply(const struct query *query, const struct message *message) {
    session_send(session_find(query->all->sessions, query->link), message);
}

void query_free(struct query *query) {
    sessions_drop_backlog(query->all->sessions, query->link);
    outbox_cancel_op(query->all->sessions->context->outbox, &query->op);
    member_leave(&query->in_all);
    if (query->clear != NULL)
        query->clear(query);
    g_free(query);
}

void queries_clear(struct queries *queries) {
    EACH_MEMBER (struct query, query, &queries->open)
        query_free(query);
}
