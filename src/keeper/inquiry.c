#include "keeper/inquiry.h"

/* Above the results that an honest seller delivers at once after an outage. */
enum { SESSION_INQUIRIES_MAX = 8192 };

struct inquiry *inquiry_new(struct keeper *keeper, link_id link,
                            const struct op_handlers *handlers) {
    struct session *session = keeper_session(keeper, link);
    if (session != NULL && link != LINK_SELF && session->inquiries >= SESSION_INQUIRIES_MAX) {
        keeper_hang_up(keeper, link);
        return NULL;
    }
    struct inquiry *inquiry = g_new0(struct inquiry, 1);
    inquiry->keeper = keeper;
    inquiry->in_keeper = member_of(inquiry);
    inquiry->op = pending_op_of(handlers, inquiry);
    inquiry->link = link;
    member_join(&inquiry->in_keeper, &keeper->inquiries);
    if (session != NULL) {
        inquiry->asker = session->key;
        session->inquiries++;
    }
    return inquiry;
}

void inquiry_read(struct inquiry *inquiry, enum read_kind kind, const struct id *job,
                  uint64_t number) {
    inquiry->read = (struct read_request){.kind = kind, .job = *job, .number = number};
    outbox_read(inquiry->keeper->outbox, &inquiry->op, &inquiry->read);
}

void inquiry_free(struct inquiry *inquiry) {
    struct session *session = keeper_session(inquiry->keeper, inquiry->link);
    if (session != NULL)
        session->inquiries--;
    outbox_cancel_op(inquiry->keeper->outbox, &inquiry->op);
    member_leave(&inquiry->in_keeper);
    if (inquiry->call != NULL)
        g_tree_remove(inquiry->keeper->hand_overs, &inquiry->call->id);
    job_row_clear(&inquiry->job);
    call_unref(inquiry->call);
    g_free(inquiry);
}
