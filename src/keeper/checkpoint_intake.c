#include "keeper/checkpoint_intake.h"

#include "keeper/task.h"

static void finish(struct seat *seat) {
    seat_end_intake(seat);
    seat_tell(seat, (struct message){.type = MESSAGE_CHECKPOINT_DONE});
}

static void on_collected(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct seat *seat = owner;
    if (status == COLLECTED)
        checkpoints_add(&seat->task->checkpoints, seat, &seat->intake->checkpoint);
    /* Its seller sends it again on its next link. */
    if (status == COLLECT_BROKEN && seat_session(seat) == NULL)
        seat_end_intake(seat);
    else
        finish(seat);
}

void checkpoint_intake_start(struct seat *seat, const struct result *checkpoint) {
    static const struct op_handlers handlers = {.on_collected = on_collected};
    link_id link = seat_session(seat)->link;
    if (seat_is_delivering(seat) || (seat->intake != NULL && seat->intake->from == link))
        return;
    seat->has_checkpointed = true;
    if (seat->job->provisional || !seat->step->call->terms.checkpoints ||
        !checkpoints_would_advance(&seat->task->checkpoints, seat, checkpoint)) {
        finish(seat);
        return;
    }
    seat_end_intake(seat);
    seat->intake = g_new(struct checkpoint_intake, 1);
    *seat->intake = (struct checkpoint_intake){pending_op_of(&handlers, seat), link, *checkpoint};
    seat->intake->checkpoint.manifest = bytes_copy(checkpoint->manifest);
    const struct run_row *before =
        checkpoints_choose(&seat->task->checkpoints, seat->step, &seat->row.seller);
    outbox_collect(kept_job_context(seat->job)->outbox, &seat->intake->op,
                   &(struct collect_request){.kind = COLLECT_RESULT,
                                             .from = link,
                                             .call = seat->job->call,
                                             .task = seat->row.task,
                                             .result = &seat->intake->checkpoint,
                                             .base = before != NULL ? &before->result : NULL});
}
