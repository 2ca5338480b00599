/* The buyer's commands, each passed to this peer's own keeper or to the job's follower. */
#include "buyer/buyer.h"

#include "buyer/follower.h"
#include "buyer/reconciliation.h"

struct buyer {
    struct outbox *outbox;
    struct remote_jobs remote;
};

static void take_back(void *buyer, const struct job_row *job) {
    buyer_take_back(buyer, job);
}

struct buyer *buyer_new(struct outbox *outbox) {
    struct buyer *buyer = g_new(struct buyer, 1);
    buyer->outbox = outbox;
    remote_jobs_init(&buyer->remote, outbox);
    buyer->remote.take_back = take_back;
    buyer->remote.owner = buyer;
    return buyer;
}

void buyer_free(struct buyer *buyer) {
    if (buyer == NULL)
        return;
    remote_jobs_clear(&buyer->remote);
    g_free(buyer);
}

void buyer_restore_job(struct buyer *buyer, const struct job_row *job) {
    if (job->handover != HANDOVER_REFUSED)
        follower_restore(&buyer->remote, job);
}

void buyer_restore_reconciliation(struct buyer *buyer,
                                  const struct reconciliation_row *reconciliation) {
    reconciliation_restore(&buyer->remote, reconciliation);
}

static void keep_here(struct buyer *buyer, const struct job_row *job, bool provisional) {
    struct message hand_over = hand_over_message(job);
    hand_over.hand_over.provisional = provisional;
    outbox_send(buyer->outbox, LINK_SELF, &hand_over);
}

static void command_here(struct buyer *buyer, const struct id *job, enum job_command command) {
    outbox_send(
        buyer->outbox, LINK_SELF,
        &(struct message){.type = MESSAGE_COMMAND, .job = *job, .request.command = command});
}

static bool is_kept_here(const struct buyer *buyer, const struct job_row *job) {
    return public_key_equal(&job->keeper, &buyer->outbox->env->key);
}

void buyer_submit(struct buyer *buyer, const struct submission *submission) {
    struct env *env = buyer->outbox->env;
    const struct contact *keeper = submission->keeper;
    struct job_row job = {
        .id = submission->call->id,
        .call = submission->call->encoded,
        .buyer = env->key,
        .keeper = env->key,
        .only_listed = submission->only_listed,
        .sellers = submission->sellers,
        .prerequisites = submission->prerequisites,
        .progress.readiness = submission->prerequisites.size > 0 ? UNREADY_CHECKING : READY,
        .progress.submitted_wall_us = env_wall(env),
    };
    if (keeper == NULL || public_key_equal(&keeper->key, &env->key)) {
        keep_here(buyer, &job, submission->provisional);
        return;
    }
    if (submission->provisional)
        return;
    uint8_t delegation[DELEGATION_BYTES_MAX];
    job.keeper = keeper->key;
    job.keeper_address = keeper->address;
    job.delegation = delegation_sign(env, submission->call, &keeper->key, job.epoch, delegation);
    follower_start(&buyer->remote, &job);
}

void buyer_withdraw(struct buyer *buyer, const struct id *job) {
    command_here(buyer, job, COMMAND_CANCEL);
}

void buyer_command(struct buyer *buyer, const struct job_row *job, enum job_command command) {
    if (job->progress.state == JOB_SUCCEEDED)
        return;
    if (job->handover == HANDOVER_REFUSED)
        buyer_take_back(buyer, job);
    if (job->handover == HANDOVER_REFUSED || is_kept_here(buyer, job))
        command_here(buyer, &job->id, command);
    else
        follower_command(&buyer->remote, job, command);
}

void buyer_take_back(struct buyer *buyer, const struct job_row *job) {
    if (is_kept_here(buyer, job))
        return;
    const struct remote_job *former = remote_job_find(&buyer->remote, &job->id);
    if (former != NULL)
        former->handlers->free(former->owner);
    if (job->handover != HANDOVER_REFUSED)
        reconciliation_open(&buyer->remote, job, true);

    struct job_row taken = *job;
    taken.keeper = buyer->outbox->env->key;
    taken.keeper_address = (struct address){0};
    taken.delegation = (struct bytes){0};
    taken.history = (struct bytes){0};
    taken.unconfirmed = true;
    taken.epoch++;
    taken.handover = HANDOVER_KEPT;
    /* The list of its bound inputs is at the former keeper, so it has to be made again. */
    if (job->progress.readiness != READY || job->progress.bound.size > 0)
        taken.progress.readiness = UNREADY_CHECKING;
    taken.progress.bound = job_bound_for_good(&job->progress);
    /* The former keeper may have confirmed a cancellation, and never reported the end. */
    bool cancelled = job->progress.state == JOB_OPEN && job->last_command == COMMAND_CANCEL;
    taken.command = cancelled ? COMMAND_CANCEL : COMMAND_NONE;
    outbox_save(buyer->outbox, &(struct row){.kind = ROW_JOB, .job = taken});
    keep_here(buyer, &taken, false);
    if (job->command != COMMAND_NONE)
        command_here(buyer, &job->id, job->command);
}

struct wait_reason buyer_wait_reason(const struct buyer *buyer, const struct job_row *job) {
    const struct remote_job *remote = remote_job_find(&buyer->remote, &job->id);
    if (remote != NULL && !is_kept_here(buyer, job) && remote_job_keeper_is_silent(remote))
        return (struct wait_reason){.cause = WAIT_KEEPER_SILENT};
    return job->progress.waiting;
}

struct transfer_report buyer_transfer(const struct buyer *buyer, const struct id *job) {
    return follower_transfer(&buyer->remote, job);
}

struct blob buyer_bound_here(const struct buyer *buyer, const struct id *job) {
    return follower_bound_here(&buyer->remote, job);
}
