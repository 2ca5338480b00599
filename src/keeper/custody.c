#include "keeper/custody.h"

#include "keeper/inquiry.h"

struct client {
    struct public_key key;
    uint64_t session_number;
    int64_t heard_us;
};

/* What a buyer said on a link that it has since left can arrive late. A retry would then undo a
 * later cancellation, and run a job that nobody follows. */
bool client_speaks_on(struct keeper *keeper, const struct session *session) {
    struct client *client = g_tree_lookup(keeper->clients, &session->key);
    if (client == NULL) {
        client = g_new0(struct client, 1);
        client->key = session->key;
        g_tree_insert(keeper->clients, &client->key, client);
    }
    if (session->number < client->session_number) {
        keeper_hang_up(keeper, session->link);
        return false;
    }
    client->session_number = session->number;
    client->heard_us = env_now(keeper->env);
    return true;
}

void clients_forget(struct keeper *keeper, int64_t before_us) {
    for (GTreeNode *node = g_tree_node_first(keeper->clients); node != NULL;) {
        struct client client = *(struct client *)g_tree_node_value(node);
        if (client.heard_us < before_us)
            g_tree_remove(keeper->clients, &client.key);
        node = g_tree_upper_bound(keeper->clients, &client.key);
    }
}

static void report(struct keeper *keeper, link_id link, const struct id *job,
                   const struct progress_report *progress) {
    outbox_send(keeper->outbox, link,
                &(struct message){.type = MESSAGE_PROGRESS, .job = *job, .report = *progress});
}

static void refuse(struct keeper *keeper, link_id link, const struct id *job, const char *why) {
    struct progress_report refusal = {.handover = HANDOVER_REFUSED};
    text_assign(refusal.progress.waiting, sizeof refusal.progress.waiting, why);
    report(keeper, link, job, &refusal);
}

static void confirm(struct keeper *keeper, link_id link, const struct job_row *job) {
    report(keeper, link, &job->id,
           &(struct progress_report){.handover = HANDOVER_KEPT, .progress = job->progress});
}

/* Of the buyer's row, only the terms are taken; the job starts afresh here. */
static struct kept_job *admit(struct keeper *keeper, const struct job_row *given,
                              const struct call *call) {
    struct job_row row = *given;
    row.id = call->id;
    row.buyer = call->buyer;
    row.keeper = keeper->env->key;
    row.handover = HANDOVER_KEPT;
    row.command = COMMAND_NONE;
    row.collected = 0;
    row.progress = (struct job_progress){.submitted_wall_us = env_wall(keeper->env)};
    struct kept_job *job = kept_job_new(keeper, &row, call);
    kept_job_change(job);
    kept_job_in_time(job);
    return job;
}

static void on_package(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct inquiry *inquiry = owner;
    struct keeper *keeper = inquiry->keeper;
    const struct id *id = &inquiry->call->id;
    if (status == COLLECTED) {
        struct kept_job *job = admit(keeper, &inquiry->job, inquiry->call);
        struct job_row accepted = {.id = *id, .progress = job->row.progress};
        kept_job_flush(job);
        confirm(keeper, inquiry->link, &accepted);
    } else if (status == COLLECT_BROKEN) {
        /* The buyer dials again, and the transfer resumes. */
        keeper_hang_up(keeper, inquiry->link);
    } else {
        refuse(keeper, inquiry->link, id,
               status == COLLECT_NO_ROOM ? "the keeper has no room for its inputs"
                                         : "the keeper could not read its package");
    }
    inquiry_free(inquiry);
}

static void on_known_job(void *owner, const struct row *row) {
    struct inquiry *inquiry = owner;
    if (row->kind != ROW_JOB)
        return;
    inquiry->found = true;
    confirm(inquiry->keeper, inquiry->link, &row->job);
}

static void on_known_job_read(void *owner) {
    struct inquiry *inquiry = owner;
    struct keeper *keeper = inquiry->keeper;
    if (!inquiry->found && keeper->settings->keep_for_others) {
        outbox_collect(keeper->outbox, &inquiry->op,
                       &(struct collect_request){
                           .kind = COLLECT_PACKAGE, .from = inquiry->link, .call = inquiry->call});
        return;
    }
    if (!inquiry->found)
        refuse(keeper, inquiry->link, &inquiry->call->id,
               "that peer does not keep jobs for others");
    inquiry_free(inquiry);
}

/* Word from a dying link can come last. So the link that loses its hand-over is closed: if that was
 * the live one, the buyer dials again and repeats it. */
static void drop_hand_over(struct keeper *keeper, const struct id *job,
                           const struct public_key *buyer, link_id heard_on) {
    struct inquiry *inquiry = g_tree_lookup(keeper->hand_overs, job);
    if (inquiry == NULL || !public_key_equal(&inquiry->call->buyer, buyer))
        return;
    link_id link = inquiry->link;
    inquiry_free(inquiry);
    if (link != heard_on)
        keeper_hang_up(keeper, link);
}

/* Takes over `call`. A hand-over can be repeated at any time, even after the job has ended. */
static void take_from_buyer(struct keeper *keeper, link_id link, const struct job_row *row,
                            const struct call *call) {
    static const struct op_handlers handlers = {
        .on_row = on_known_job, .on_read = on_known_job_read, .on_collected = on_package};
    drop_hand_over(keeper, &call->id, &call->buyer, link);
    struct inquiry *inquiry = inquiry_new(keeper, link, &handlers);
    if (inquiry == NULL) {
        call_unref(call);
        return;
    }
    inquiry->job = job_row_copy(row);
    inquiry->call = call;
    g_tree_insert(keeper->hand_overs, (void *)&call->id, inquiry);
    inquiry_read(inquiry, READ_RUN, &call->id, 0);
}

static void take_from_self(struct keeper *keeper, const struct job_row *row) {
    if (kept_job_find(keeper, &row->id) != NULL)
        return;
    if (row->epoch > 0) {
        kept_job_restore(keeper, &row->id); /* It was taken back, and the buyer has saved it. */
        return;
    }
    const struct call *call = call_restore(keeper->env, row->call);
    /* Its row must be saved before a task's, which the very next message can bring. */
    kept_job_flush(admit(keeper, row, call));
    call_unref(call);
}

void keeper_on_hand_over(struct keeper *keeper, struct session *session,
                         const struct message *message) {
    const struct job_row *row = &message->row.job;
    if (session->link == LINK_SELF) {
        take_from_self(keeper, row);
        return;
    }
    const struct call *call = call_open(keeper->env, row->call);
    if (call != NULL && public_key_equal(&call->buyer, &session->key) &&
        delegation_allows(keeper->env, row->delegation, call, &keeper->env->key, row->epoch)) {
        take_from_buyer(keeper, session->link, row, call);
        return;
    }
    keeper->outbox->counters.messages_forged++;
    call_unref(call);
}

static void on_change(void *owner, const struct row *row) {
    struct inquiry *inquiry = owner;
    if (row->kind == ROW_JOB) {
        inquiry->found = public_key_equal(&row->job.buyer, &inquiry->asker);
        inquiry->job = job_row_copy(&row->job);
    } else if (inquiry->found) {
        inquiry->page.rows++;
        inquiry->page.through = row->kind == ROW_TASK ? row->task.sequence : row->run.sequence;
        outbox_send(
            inquiry->keeper->outbox, inquiry->link,
            &(struct message){.type = MESSAGE_CHANGE, .job = inquiry->read.job, .row = *row});
    }
}

/* The buyer has everything, so the keeper is free to clear the job away. False if the job may have
 * been reopened since it was read. */
static bool note_collected(struct inquiry *inquiry) {
    struct keeper *keeper = inquiry->keeper;
    if (keeper->loads > 0 || kept_job_find(keeper, &inquiry->job.id) != NULL)
        return false;
    inquiry->job.collected = inquiry->job.progress.sequence;
    outbox_save(keeper->outbox, &(struct row){.kind = ROW_JOB, .job = inquiry->job});
    return true;
}

static void on_changes_read(void *owner) {
    struct inquiry *inquiry = owner;
    const struct job_progress *progress = &inquiry->job.progress;
    struct progress_report page = {
        .handover = HANDOVER_KEPT,
        .through =
            inquiry->page.rows < CHANGES_PAGE_ROWS ? progress->sequence : inquiry->page.through,
        .progress = *progress,
    };
    if (inquiry->found && progress->state != JOB_OPEN && inquiry->read.number >= progress->sequence)
        page.released = note_collected(inquiry);
    if (inquiry->found)
        report(inquiry->keeper, inquiry->link, &inquiry->read.job, &page);
    else
        refuse(inquiry->keeper, inquiry->link, &inquiry->read.job,
               "its keeper no longer has it; `souk take-back` keeps the job here");
    inquiry_free(inquiry);
}

static void read_changes(struct keeper *keeper, link_id link, const struct id *job,
                         uint64_t since) {
    static const struct op_handlers handlers = {.on_row = on_change, .on_read = on_changes_read};
    struct inquiry *inquiry = inquiry_new(keeper, link, &handlers);
    if (inquiry != NULL)
        inquiry_read(inquiry, READ_CHANGES, job, since);
}

void kept_job_serve_follower(struct kept_job *job) {
    if (job->follower == LINK_NONE || job->followed >= job->row.progress.sequence)
        return;
    if (keeper_session(job->keeper, job->follower) != NULL)
        read_changes(job->keeper, job->follower, &job->row.id, job->followed);
    job->follower = LINK_NONE;
}

void keeper_on_follow(struct keeper *keeper, struct session *session,
                      const struct message *message) {
    struct kept_job *job = kept_job_find(keeper, &message->job);
    if (job == NULL) {
        read_changes(keeper, session->link, &message->job, message->since);
    } else if (public_key_equal(&job->row.buyer, &session->key)) {
        /* A request from a dying link can come last, so the one displaced is answered. */
        if (job->follower != session->link && keeper_session(keeper, job->follower) != NULL)
            read_changes(keeper, job->follower, &job->row.id, job->followed);
        job->follower = session->link;
        job->followed = message->since;
        job->row.collected = MIN(message->since, job->row.progress.sequence);
        kept_job_touch(job);
    }
}

void keeper_on_command(struct keeper *keeper, struct session *session,
                       const struct message *message) {
    struct kept_job *job = kept_job_find(keeper, &message->job);
    if (job != NULL && !public_key_equal(&job->row.buyer, &session->key)) {
        keeper->outbox->counters.messages_forged++;
        return;
    }
    if (message->command == COMMAND_RETRY) {
        kept_job_retry(keeper, &message->job, session->link);
        return;
    }
    if (job != NULL && message->command == COMMAND_CANCEL) {
        kept_job_end(job, JOB_CANCELLED);
        kept_job_flush(job);
    } else if (message->command == COMMAND_CANCEL) {
        drop_hand_over(keeper, &message->job, &session->key, session->link);
    }
    if (session->link != LINK_SELF)
        keeper_reply(keeper, session,
                     &(struct message){.type = MESSAGE_COMMAND_DONE,
                                       .job = message->job,
                                       .command = message->command});
}
