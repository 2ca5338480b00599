#include "keeper/replication.h"

#include "market/inquiry.h"

/* How long a standby may keep messages waiting without getting any further. */
#define PATIENCE_US (10 * SECOND_US)
#define ASK_GAP_US (2 * SECOND_US)
#define ASK_GAP_SLOW_US (10 * SECOND_US)
/* Several questions go unanswered before the next standby is asked. */
#define CANDIDATE_US (5 * SECOND_US)

enum { IN_STEP_CHANGES = 4 * CHANGES_PAGE_ROWS, HELD_BYTES_MAX = 64 << 20 };

struct replication {
    struct replications *all;
    struct job_row job; /* As it was when it was taken up, or when it ended. */
    struct standby_report report;
    uint32_t candidate; /* A place in the succession. */
    int64_t candidate_heard_us;
    bool has_no_copy[SUCCESSORS_MAX]; /* By place: it has said so, and so cannot take over. */
    link_id link;                     /* Of the standby that follows. */
    uint64_t replicated;              /* It has every change up to this one. */
    bool waits;                       /* Messages are held back for it. */
    GQueue held;                      /* The `saves` of each is its sequence. */
    size_t held_bytes;
    struct timer asking, patience;
};

static struct env *env_of(const struct replication *replication) {
    return replication->all->context->env;
}

static void replication_free(void *object) {
    struct replication *replication = object;
    timer_stop(env_of(replication), &replication->asking);
    timer_stop(env_of(replication), &replication->patience);
    message_queue_clear(&replication->held);
    job_row_clear(&replication->job);
    g_free(replication);
}

void replications_init(struct replications *all, struct sessions *sessions,
                       void (*on_change)(void *owner, const struct id *job), void *owner) {
    *all = (struct replications){sessions->context, sessions,
                                 g_tree_new_full(id_order, NULL, NULL, replication_free), on_change,
                                 owner};
}

void replications_clear(struct replications *all) {
    g_tree_unref(all->by_job);
}

struct standby_report replication_report(const struct replications *all, const struct id *job) {
    const struct replication *replication = g_tree_lookup(all->by_job, job);
    return replication != NULL ? replication->report : (struct standby_report){STANDBY_NONE, 0};
}

static void set_report(struct replication *replication, enum standby_state state, uint32_t epoch) {
    if (replication->report.state == state && replication->report.epoch == epoch)
        return;
    replication->report = (struct standby_report){state, epoch};
    replication->all->on_change(replication->all->owner, &replication->job.id);
}

/* Holding messages back. */

static void send_up_to(struct replication *replication, uint64_t sequence) {
    const struct queued_message *first;
    while ((first = g_queue_peek_head(&replication->held)) != NULL && first->saves <= sequence) {
        g_autofree struct queued_message *next = message_queue_pop(&replication->held);
        struct message message;
        queued_message_decode(next, &message);
        replication->held_bytes -= next->size;
        session_send(session_find(replication->all->sessions, next->link), &message);
    }
}

static bool has_ended(const struct replication *replication) {
    return replication->job.progress.state != JOB_OPEN;
}

static void tell_own_buyer(const struct replication *replication, bool is_copied) {
    const struct outbox *outbox = replication->all->context->outbox;
    if (has_ended(replication) && public_key_equal(&replication->job.buyer, &outbox->env->key))
        outbox->listener->on_own_job_ended(outbox->owner, &replication->job, is_copied);
}

static void end_and_free(struct replication *replication) {
    send_up_to(replication, UINT64_MAX);
    tell_own_buyer(replication, true);
    g_tree_remove(replication->all->by_job, &replication->job.id);
}

static void stop_waiting(struct replication *replication) {
    replication->waits = false;
    timer_stop(env_of(replication), &replication->patience);
    send_up_to(replication, UINT64_MAX);
    timer_start_within(env_of(replication), &replication->asking, 0);
    if (replication->report.state == STANDBY_READY)
        set_report(replication, STANDBY_COPYING, replication->report.epoch);
}

static void on_patience_ended(void *owner) {
    struct replication *replication = owner;
    if (has_ended(replication))
        end_and_free(replication);
    else
        stop_waiting(replication);
}

void replication_send(struct replications *all, const struct session *to, uint64_t sequence,
                      const struct message *message) {
    struct replication *replication = g_tree_lookup(all->by_job, &message->job);
    if (replication == NULL || to == NULL || !replication->waits ||
        (sequence <= replication->replicated && replication->held.length == 0)) {
        session_send(to, message);
        return;
    }
    struct queued_message *queued = message_queue_push(&replication->held, to->link, message);
    queued->saves = sequence;
    replication->held_bytes += queued->size;
    timer_start_within(env_of(replication), &replication->patience,
                       replication->held_bytes > HELD_BYTES_MAX ? 0 : PATIENCE_US);
}

void replication_on_follow(struct replications *all, const struct id *job,
                           const struct session *standby, uint64_t since, uint64_t latest) {
    struct replication *replication = g_tree_lookup(all->by_job, job);
    if (replication == NULL)
        return;
    struct succession list = succession_read(replication->job.succession);
    const struct successor *member =
        succession_find_after(&list, &standby->key, replication->job.epoch);
    /* Of two standbys that follow, the one that is further on counts. */
    if (member == NULL || (replication->waits && since < replication->replicated))
        return;
    bool advanced = since > replication->replicated;
    replication->candidate = (uint32_t)(member - list.members);
    replication->candidate_heard_us = env_now(env_of(replication));
    replication->link = standby->link;
    replication->replicated = since;
    send_up_to(replication, since);
    if (has_ended(replication) && since >= replication->job.progress.sequence) {
        end_and_free(replication);
        return;
    }
    if (advanced && (replication->held.length > 0 || has_ended(replication)))
        timer_start(env_of(replication), &replication->patience, PATIENCE_US);
    else if (advanced)
        timer_stop(env_of(replication), &replication->patience);
    replication->waits |= since > 0 && since + IN_STEP_CHANGES >= latest;
    if (replication->report.state != STANDBY_READY)
        set_report(replication, replication->waits && since > 0 ? STANDBY_READY : STANDBY_COPYING,
                   member->epoch);
}

/* Finding a standby. */

void replication_on_answer(struct replications *all, const struct public_key *from,
                           const struct message *message) {
    struct replication *replication = g_tree_lookup(all->by_job, &message->job);
    if (replication == NULL)
        return;
    struct succession list = succession_read(replication->job.succession);
    for (uint32_t i = 0; i < list.count; i++)
        if (public_key_equal(from, &list.members[i].key))
            replication->has_no_copy[i] =
                i != replication->candidate && message->keeps.knows == KNOWS_NOTHING;
    const struct successor *candidate = &list.members[replication->candidate];
    if (!public_key_equal(from, &candidate->key) || message->keeps.knows != KNOWS_AS_STANDBY ||
        replication->report.state == STANDBY_READY)
        return;
    replication->candidate_heard_us = env_now(env_of(replication));
    set_report(replication, STANDBY_COPYING, candidate->epoch);
}

static uint32_t first_standby(const struct succession *list, uint32_t epoch) {
    uint32_t place = 0;
    while (list->members[place].epoch <= epoch)
        place++;
    return place;
}

static bool is_followed(const struct replication *replication) {
    const struct session *session = session_find(replication->all->sessions, replication->link);
    return replication->waits && session != NULL &&
           env_now(env_of(replication)) - session->heard_us <
               replication->all->context->settings->lease_us;
}

/* The others are asked too, since one of them may have taken over while it and this peer could not
 * talk. */
static void ask(void *owner) {
    struct replication *replication = owner;
    const struct job_row *job = &replication->job;
    struct keeper_context *context = replication->all->context;
    bool followed = is_followed(replication);
    struct succession list = succession_read(job->succession);
    if (!followed && env_now(context->env) - replication->candidate_heard_us >= CANDIDATE_US) {
        bool was_last = ++replication->candidate + 1 >= list.count;
        replication->candidate =
            was_last ? first_standby(&list, job->epoch) : replication->candidate;
        replication->candidate_heard_us = env_now(context->env);
        if (was_last || replication->report.state == STANDBY_READY)
            set_report(replication, was_last ? STANDBY_ABSENT : STANDBY_SOUGHT, 0);
    }
    for (uint32_t i = first_standby(&list, job->epoch); i + 1 < list.count; i++) {
        if (followed && (i == replication->candidate || replication->has_no_copy[i]))
            continue;
        struct message message = {.type = MESSAGE_WHO_KEEPS, .job = job->id};
        if (i == replication->candidate) {
            message = hand_over_message(job);
            message.type = MESSAGE_STAND_BY;
            replication->has_no_copy[i] = false;
        }
        inquiry_send(context->outbox, &list.members[i], &message);
    }
    timer_start(context->env, &replication->asking,
                followed || replication->report.state == STANDBY_ABSENT ? ASK_GAP_SLOW_US
                                                                        : ASK_GAP_US);
}

void replication_stop(struct replications *all, const struct id *job) {
    struct replication *replication = g_tree_lookup(all->by_job, job);
    if (replication == NULL)
        return;
    replication->job.progress.state = JOB_OPEN;
    end_and_free(replication);
}

/* A job that had a standby before a restart waits for it at once, as that one may have taken over.
 */
void replication_start(struct replications *all, const struct job_row *job) {
    replication_stop(all, &job->id);
    if (!succession_has_standby(job->succession, job->epoch))
        return;
    struct succession list = succession_read(job->succession);
    struct replication *replication = g_new(struct replication, 1);
    *replication = (struct replication){
        .all = all,
        .job = job_row_copy(job),
        .report = {STANDBY_SOUGHT, 0},
        .candidate = first_standby(&list, job->epoch),
        .candidate_heard_us = env_now(all->context->env),
        .waits = job->progress.standby.state == STANDBY_READY,
        .asking = timer_of(ask, replication),
        .patience = timer_of(on_patience_ended, replication),
    };
    g_tree_insert(all->by_job, &replication->job.id, replication);
    timer_start(all->context->env, &replication->asking, 0);
}

void replication_finish(struct replications *all, const struct job_row *job) {
    struct replication *replication = g_tree_lookup(all->by_job, &job->id);
    if (replication == NULL)
        return;
    job_row_clear(&replication->job);
    replication->job = job_row_copy(job);
    tell_own_buyer(replication, false);
    timer_stop(env_of(replication), &replication->asking);
    timer_start_within(env_of(replication), &replication->patience,
                       replication->waits ? PATIENCE_US : 0);
}
