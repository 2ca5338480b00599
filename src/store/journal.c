#include "store/journal.h"

#include "daemon/deliveries.h"
#include "daemon/selling.h"
#include "daemon/submissions.h"

#include <sys/stat.h>

/* What one commit holds that has to be readable before it is durable. */
struct generation {
    GTree *jobs, *heads; /* Of GBytes. */
    GSList *waiters;     /* Newest first. */
    bool urgent;         /* Somebody waits for it. */
    bool has_new_run;    /* A seller's, whose result may soon wait for it. */
    uint64_t saves;      /* Up to and including this commit's. */
};

/* A commit costs as much processor time as a tiny task, so those that hold nobody up are spaced. */
#define PACE_US (50 * MILLISECOND_US)

struct waiter {
    host_done *done;
    void *owner;
};

struct journal {
    struct generation queued, committing;
    uint64_t commits;
    int64_t due_us; /* For what is queued and can wait; 0 if there is nothing. */
    bool failing;
};

static void unref_bytes(void *bytes) {
    g_bytes_unref(bytes);
}

static struct generation generation_new(uint64_t saves) {
    return (struct generation){.jobs = g_tree_new_full(id_order, NULL, g_free, unref_bytes),
                               .heads = g_tree_new_full(id_order, NULL, g_free, unref_bytes),
                               .saves = saves};
}

static void answer_waiters(struct generation *generation, const GError *error) {
    GSList *waiters = g_slist_reverse(g_steal_pointer(&generation->waiters));
    for (GSList *item = waiters; item; item = item->next) {
        struct waiter *waiter = item->data;
        waiter->done(waiter->owner, error);
    }
    g_slist_free_full(waiters, g_free);
}

static void generation_clear(struct generation *generation) {
    g_clear_pointer(&generation->jobs, g_tree_unref);
    g_clear_pointer(&generation->heads, g_tree_unref);
}

static void stage(GTree *tree, const struct id *id, struct bytes bytes) {
    g_tree_insert(tree, g_memdup2(id, sizeof *id), g_bytes_new(bytes.data, bytes.size));
}

/* The newest of what is queued, is being committed, and is found by `sql`. */
static GBytes *newest(struct host *host, GTree *queued, GTree *committing, const char *sql,
                      const struct id *id) {
    GBytes *staged = g_tree_lookup(queued, id);
    if (!staged && committing)
        staged = g_tree_lookup(committing, id);
    if (staged)
        return g_bytes_ref(staged);
    g_autoptr(store_cursor) cursor = store_select(host->store, sql, VALUES(value_id(id)));
    if (sqlite3_step(cursor) != SQLITE_ROW)
        return NULL;
    struct bytes stored = store_column_bytes(cursor, 0);
    return g_bytes_new(stored.data, stored.size);
}

void journal_save(void *context, const struct row *row) {
    struct host *host = context;
    uint8_t buffer[ROW_BYTES_MAX];
    struct generation *queued = &host->journal->queued;
    queued->saves++;
    queued->urgent |=
        row->kind == ROW_JOB ? !submissions_can_wait(host, &row->job.id) : row->kind != ROW_CLAIM;
    queued->has_new_run |= row->kind == ROW_CLAIM && row->claim.unfinished;
    rows_save(host->store, &host->identity.key, row);
    if (row->kind != ROW_JOB)
        return;
    stage(queued->jobs, &row->job.id, rows_encode(row, buffer));
    submissions_on_saved(host, &row->job.id);
}

struct loaded_job *journal_job(struct host *host, const struct id *job) {
    struct journal *journal = host->journal;
    g_autoptr(GBytes) encoded = newest(host, journal->queued.jobs, journal->committing.jobs,
                                       "SELECT row FROM jobs WHERE id = ?", job);
    if (!encoded)
        return NULL;
    return rows_decode_job(
        (struct bytes){g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded)});
}

/* The commit waits for the job's row, which comes next. */
void journal_put_head(void *context, const struct id *package, struct bytes head) {
    struct host *host = context;
    stage(host->journal->queued.heads, package, head);
    store_write(host->store,
                "INSERT INTO heads VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET put_us = ?2",
                VALUES(value_id(package), value_integer(g_get_real_time()), value_blob(head)));
}

GBytes *journal_get_head(void *context, const struct id *package) {
    struct host *host = context;
    return newest(host, host->journal->queued.heads, host->journal->committing.heads,
                  "SELECT head FROM heads WHERE package = ?", package);
}

struct reading {
    struct host *host;
    ticket ticket;
    struct read_request request;
};

static void hand_over_row(void *owner, const struct row *row) {
    const struct reading *reading = owner;
    peer_on_row(reading->host->peer, reading->ticket, row);
}

/* Part of a job's rows would make the core run and pay for tasks again, so damage is fatal. */
static void read_now(void *owner) {
    struct reading *reading = owner;
    struct host *host = reading->host;
    GError *error = NULL;
    if (host->fatal)
        return;
    host_catch_up(host);
    if (rows_read(host->store, &reading->request, hand_over_row, reading, &error))
        peer_on_read(host->peer, reading->ticket);
    else
        host_abort(host, error);
}

void journal_read(void *context, ticket number, const struct read_request *request) {
    struct host *host = context;
    struct reading reading = {host, number, *request};
    host->journal->queued.urgent = true;
    store_then(host->store, read_now, g_memdup2(&reading, sizeof reading), g_free);
}

static void do_nothing(void *owner) {
    (void)owner;
}

void journal_await(struct host *host, host_done *done, void *owner) {
    if (store_failure(host->store))
        done(owner, store_failure(host->store));
    else
        journal_await_retry(host, done, owner);
}

void journal_await_retry(struct host *host, host_done *done, void *owner) {
    struct generation *queued = &host->journal->queued;
    struct waiter waiter = {done, owner};
    queued->urgent = true;
    queued->waiters = g_slist_prepend(queued->waiters, g_memdup2(&waiter, sizeof waiter));
    store_then(host->store, do_nothing, NULL, NULL); /* So that even an empty batch comes back. */
    host_wake(host);
}

/* A seller with every slot at work loses nothing by delivering its results in batches. */
static bool is_awaited(const struct host *host) {
    const struct generation *queued = &host->journal->queued;
    return queued->urgent ||
           ((queued->has_new_run || peer_awaits_commit(host->peer)) && !shop_is_full(host));
}

int64_t journal_commit(struct host *host) {
    struct journal *journal = host->journal;
    if (!store_can_flush(host->store))
        return NEVER_US;
    if (journal->due_us == 0)
        journal->due_us = host->clock.now_us + PACE_US;
    if (!is_awaited(host) && host->clock.now_us < journal->due_us)
        return journal->due_us;
    store_flush(host->store);
    journal->due_us = 0;
    journal->committing = journal->queued;
    journal->queued = generation_new(journal->committing.saves);
    return NEVER_US;
}

uint64_t journal_commit_count(const struct host *host) {
    return host->journal->commits;
}

static gboolean announce_job(void *id, void *encoded, void *owner) {
    struct host *host = owner;
    g_autofree struct loaded_job *job =
        rows_decode_job((struct bytes){g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded)});
    submissions_on_committed(host, &job->row);
    if (*job->terms.destination)
        deliveries_wake(host);
    if (host->listener)
        host->listener(host->listener_owner, id);
    return false;
}

static void on_failure(struct host *host, const GError *failure) {
    struct journal *journal = host->journal;
    if (g_error_matches(failure, HOST_ERROR, HOST_ERROR_DAMAGED))
        host_abort(host, g_error_copy(failure));
    else if (!journal->failing)
        g_warning("%s. Nothing is acknowledged until writing works again", failure->message);
    journal->failing = true;
    journal_fail_waiters(host, failure);
}

static void on_attempted(void *owner) {
    struct host *host = owner;
    struct journal *journal = host->journal;
    if (store_failure(host->store)) {
        on_failure(host, store_failure(host->store));
        return;
    }
    if (journal->failing)
        g_message("writing works again");
    journal->failing = false;
    journal->commits++;
    peer_on_committed(host_peer(host), journal->committing.saves);
    g_tree_foreach(journal->committing.jobs, announce_job, host);
    answer_waiters(&journal->committing, NULL);
    generation_clear(&journal->committing);
}

bool journal_open(struct host *host, GError **error) {
    g_autofree char *path = g_build_filename(host->home, HOME_STATE, NULL);
    /* SQLite would take an emptied file for a new one, and the first sweep would finish the job. */
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size == 0 && home_has(host->home, HOME_ADDRESS))
        return database_damaged(path, "it is empty", error);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* Or each of its allocations takes a lock. */
    host->journal = g_new0(struct journal, 1);
    host->journal->queued = generation_new(0);
    host->store = store_open(host->events, path, on_attempted, host, error);
    return host->store != NULL;
}

void journal_close(struct host *host) {
    if (!host->journal)
        return;
    g_clear_pointer(&host->store, store_close);
    generation_clear(&host->journal->queued);
    generation_clear(&host->journal->committing);
    g_clear_pointer(&host->journal, g_free);
}

void journal_fail_waiters(struct host *host, const GError *error) {
    answer_waiters(&host->journal->committing, error);
    answer_waiters(&host->journal->queued, error);
    submissions_fail_all(host, error);
}
