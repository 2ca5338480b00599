#include "market/job_reader.h"

/* The first page is short, since its job may turn out to be another buyer's. */
enum { FIRST_PAGE_ROWS = 64, PAGE_ROWS = 4096 };

static void on_row(void *owner, const struct row *row) {
    struct job_reader *reader = owner;
    if (row->kind == ROW_JOB) {
        if (!reader->has_job && reader->listener->on_job != NULL)
            reader->stopped = !reader->listener->on_job(reader->owner, &row->job);
        reader->has_job = reader->page_has_job = true;
    } else if (!reader->stopped) {
        reader->rows++;
        reader->page.task = change_task(row);
        reader->page.number = row->kind == ROW_RUN ? (uint64_t)row->run.run + 1 : 1;
        reader->listener->on_change(reader->owner, row);
    }
}

static void on_read(void *owner) {
    struct job_reader *reader = owner;
    if (reader->rows < reader->page.limit) {
        reader->listener->on_end(reader->owner);
        return;
    }
    reader->rows = 0;
    reader->page_has_job = false;
    reader->page.limit = PAGE_ROWS;
    outbox_read(reader->outbox, &reader->op, &reader->page);
}

void job_reader_start(struct job_reader *reader, struct outbox *outbox, const struct id *job,
                      const struct job_reader_listener *listener, void *owner) {
    static const struct op_handlers handlers = {.on_row = on_row, .on_read = on_read};
    job_reader_cancel(reader);
    *reader = (struct job_reader){
        .outbox = outbox,
        .listener = listener,
        .owner = owner,
        .op = pending_op_of(&handlers, reader),
        .page = {.kind = READ_JOB, .job = *job, .limit = FIRST_PAGE_ROWS},
    };
    outbox_read(outbox, &reader->op, &reader->page);
}

void job_reader_cancel(struct job_reader *reader) {
    if (job_reader_is_busy(reader))
        outbox_cancel_op(reader->outbox, &reader->op);
}
