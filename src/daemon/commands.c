/* What a user does to jobs that exist, and to the ledger. */
#include "daemon/deliveries.h"
#include "daemon/selling.h"
#include "store/clearing.h"
#include "store/journal.h"
#include "store/reserve.h"

static void refuse(host_done *done, void *owner, enum host_error code, const char *message) {
    g_autoptr(GError) error = g_error_new_literal(HOST_ERROR, code, message);
    done(owner, error);
}

/* Answers and returns NULL unless the job is this buyer's, and a change to it can be saved. */
static struct loaded_job *own_job(struct host *host, const struct id *id, host_done *done,
                                  void *owner) {
    g_autofree struct loaded_job *job = journal_job(host, id);
    if (store_failure(host->store))
        done(owner, store_failure(host->store));
    else if (!job)
        refuse(done, owner, HOST_ERROR_NOT_FOUND, "there is no such job; `souk jobs` lists them");
    else if (!public_key_equal(&job->row.buyer, &host->identity.key))
        refuse(done, owner, HOST_ERROR_INVALID,
               "this peer only keeps that job; give the command on its buyer's machine");
    else
        return g_steal_pointer(&job);
    return NULL;
}

/* The core may first read the job, in one commit, and only then save it, in the next. */
struct second_commit {
    struct host *host;
    host_done *done;
    void *owner;
};

static void await_second(void *owner, const GError *error) {
    g_autofree struct second_commit *second = owner;
    if (error)
        second->done(second->owner, error);
    else
        journal_await(second->host, second->done, second->owner);
}

static void await_core(struct host *host, host_done *done, void *owner) {
    struct second_commit second = {host, done, owner};
    journal_await(host, await_second, g_memdup2(&second, sizeof second));
}

void host_command(struct host *host, const struct id *job, enum job_command command,
                  host_done *done, void *owner) {
    g_autofree struct loaded_job *loaded = own_job(host, job, done, owner);
    if (!loaded)
        return;
    peer_command(host_peer(host), &loaded->row, command);
    await_core(host, done, owner);
}

void host_take_back(struct host *host, const struct id *job, host_done *done, void *owner) {
    g_autofree struct loaded_job *loaded = own_job(host, job, done, owner);
    if (!loaded)
        return;
    if (!public_key_equal(&loaded->row.keeper, &host->identity.key))
        peer_take_back(host_peer(host), &loaded->row);
    await_core(host, done, owner);
}

static void wake_deliveries(void *host) {
    deliveries_wake(host);
}

void host_deliver_again(struct host *host, const struct id *job, host_done *done, void *owner) {
    g_autofree struct loaded_job *loaded = own_job(host, job, done, owner);
    if (!loaded)
        return;
    store_write(host->store,
                "UPDATE deliveries SET due_us = 0, error = NULL"
                " WHERE job = (SELECT number FROM jobs WHERE id = ?)",
                VALUES(value_id(job)));
    store_then(host->store, wake_deliveries, host, NULL);
    journal_await(host, done, owner);
}

void host_mark_fetched(struct host *host, const struct id *job, uint64_t sequence, host_done *done,
                       void *owner) {
    store_write(host->store, "UPDATE jobs SET fetched = max(fetched, ?) WHERE id = ?",
                VALUES(value_integer((int64_t)sequence), value_id(job)));
    if (done)
        journal_await(host, done, owner);
    else
        host_wake(host);
}

static void forget(struct host *host, const struct id *job, host_done *done, void *owner) {
    g_autofree struct loaded_job *loaded = journal_job(host, job);
    if (loaded && job_is_unfinished(&loaded->row)) {
        refuse(done, owner, HOST_ERROR_INVALID,
               public_key_equal(&loaded->row.keeper, &host->identity.key)
                   ? "the job has not ended; cancel it first"
                   : "the job's keeper has more to report; cancel the job and wait for it, or "
                     "take it back if the keeper is gone");
        return;
    }
    store_write(host->store, "DELETE FROM jobs WHERE id = ?", VALUES(value_id(job)));
    clearing_request(host);
    journal_await(host, done, owner);
}

struct forgetting {
    struct host *host;
    struct id job;
    host_done *done;
    void *owner;
};

static void forget_if_writable(void *owner, const GError *error) {
    g_autofree struct forgetting *forgetting = owner;
    if (error)
        forgetting->done(forgetting->owner, error);
    else
        forget(forgetting->host, &forgetting->job, forgetting->done, forgetting->owner);
}

/* A deletion queued behind a failing commit would happen later, after being reported as failed. */
void host_forget(struct host *host, const struct id *job, host_done *done, void *owner) {
    struct forgetting forgetting = {host, *job, done, owner};
    reserve_spend(host->home);
    journal_await_retry(host, forget_if_writable, g_memdup2(&forgetting, sizeof forgetting));
}

static void inform_core(void *owner) {
    shop_inform_core(owner);
}

void host_settle(struct host *host, const struct id *peer, int64_t credits, host_done *done,
                 void *owner) {
    if (!store_failure(host->store)) {
        store_write(
            host->store, "INSERT INTO settlements (peer, credits, recorded_us) VALUES (?, ?, ?)",
            VALUES(value_id(peer), value_integer(credits), value_integer(g_get_real_time())));
        store_then(host->store, inform_core, host, NULL);
    }
    journal_await(host, done, owner);
}
