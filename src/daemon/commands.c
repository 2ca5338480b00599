#include "daemon/commands.h"

#include "store/jobs.h"
#include "store/ledger.h"
#include "store/reserve.h"

void commands_refuse(done_callback *done, void *owner, enum souk_error code, const char *message) {
    g_autoptr(GError) error = g_error_new_literal(SOUK_ERROR, code, message);
    done(owner, error);
}

struct loaded_job *commands_own_job(const struct commands *commands, const struct id *id,
                                    done_callback *done, void *owner) {
    g_autofree struct loaded_job *job = journal_job(commands->journal, id);
    if (store_failure(journal_store(commands->journal)))
        done(owner, store_failure(journal_store(commands->journal)));
    else if (!job)
        commands_refuse(done, owner, SOUK_ERROR_NOT_FOUND,
                        "there is no such job; `souk jobs` lists them");
    else if (!public_key_equal(&job->row.buyer, commands->self))
        commands_refuse(done, owner, SOUK_ERROR_INVALID,
                        "that is another buyer's job; give the command on its buyer's machine");
    else
        return g_steal_pointer(&job);
    return NULL;
}

/* The core may have to read a job before it can change it. Each page is read after a commit, and
 * the change is in the commit after the last page, so a command waits for them all. */
struct core_wait {
    const struct commands *commands;
    struct id job;
    done_callback *done;
    void *owner;
};

static void await_change(void *owner, const GError *error) {
    g_autofree struct core_wait *wait = owner;
    const struct commands *commands = wait->commands;
    if (error)
        wait->done(wait->owner, error);
    else if (peer_is_loading(loop_peer(commands->loop), &wait->job))
        journal_await(commands->journal, await_change, g_steal_pointer(&wait));
    else
        journal_await(commands->journal, wait->done, wait->owner);
}

void commands_await_core(const struct commands *commands, const struct id *job, done_callback *done,
                         void *owner) {
    struct core_wait wait = {commands, *job, done, owner};
    journal_await(commands->journal, await_change, g_memdup2(&wait, sizeof wait));
}

void commands_give(const struct commands *commands, const struct id *job, enum job_command command,
                   done_callback *done, void *owner) {
    g_autofree struct loaded_job *loaded = commands_own_job(commands, job, done, owner);
    if (!loaded)
        return;
    peer_command(loop_peer(commands->loop), &loaded->row, command);
    commands_await_core(commands, job, done, owner);
}

struct amending {
    const struct commands *commands;
    struct id job;
    const struct amendment_request *request;
    done_callback *done;
    void *owner;
};

static void amend_after_loading(void *owner, const GError *error) {
    g_autofree struct amending *amending = owner;
    if (error)
        amending->done(amending->owner, error);
    else
        commands_amend(amending->commands, &amending->job, amending->request, amending->done,
                       amending->owner);
}

/* An amendment builds on the last one, so the core first has to put that into the job's row. */
void commands_amend(const struct commands *commands, const struct id *job,
                    const struct amendment_request *request, done_callback *done, void *owner) {
    peer_advance(loop_peer(commands->loop));
    if (peer_is_loading(loop_peek(commands->loop), job)) {
        struct amending amending = {commands, *job, request, done, owner};
        commands_await_core(commands, job, amend_after_loading,
                            g_memdup2(&amending, sizeof amending));
        return;
    }
    g_autofree struct loaded_job *loaded = commands_own_job(commands, job, done, owner);
    if (!loaded)
        return;
    if (peer_amend(loop_peer(commands->loop), &loaded->row, request)) {
        commands_await_core(commands, job, done, owner);
        return;
    }
    g_autofree char *message = g_strdup_printf(
        "%d steps have limits of their own already; leave out the step, to raise those of all",
        AMENDED_STEPS_MAX);
    commands_refuse(done, owner, SOUK_ERROR_INVALID, message);
}

static void log_failure_to_cancel(void *owner, const GError *error) {
    (void)owner;
    if (error)
        g_warning("cannot cancel an abandoned job: %s", error->message);
}

void commands_cancel(const void *commands, const struct id *job) {
    commands_give(commands, job, COMMAND_CANCEL, log_failure_to_cancel, NULL);
}

void commands_take_back(const struct commands *commands, const struct id *job, done_callback *done,
                        void *owner) {
    g_autofree struct loaded_job *loaded = commands_own_job(commands, job, done, owner);
    if (!loaded)
        return;
    if (!public_key_equal(&loaded->row.keeper, commands->self))
        peer_take_back(loop_peer(commands->loop), &loaded->row);
    commands_await_core(commands, job, done, owner);
}

void commands_deliver_again(const struct commands *commands, const struct id *job,
                            done_callback *done, void *owner) {
    g_autofree struct loaded_job *loaded = commands_own_job(commands, job, done, owner);
    if (!loaded)
        return;
    deliveries_retry(commands->deliveries, job);
    journal_await(commands->journal, done, owner);
}

void commands_mark_fetched(const struct commands *commands, const struct id *job, uint64_t sequence,
                           done_callback *done, void *owner) {
    store_mark_fetched(journal_store(commands->journal), job, sequence);
    if (done)
        journal_await(commands->journal, done, owner);
    else
        loop_wake(commands->loop);
}

static void forget(const struct commands *commands, const struct id *job, done_callback *done,
                   void *owner) {
    g_autofree struct loaded_job *loaded = journal_job(commands->journal, job);
    struct id dependant;
    if (store_find_open_dependant(journal_store(commands->journal), job, &dependant)) {
        g_autofree char *message =
            g_strdup_printf("job %.12s depends on it; wait for that job, or cancel or forget it",
                            id_to_text(&dependant, (char[ID_TEXT_SIZE]){0}));
        commands_refuse(done, owner, SOUK_ERROR_INVALID, message);
        return;
    }
    if (loaded && job_is_unfinished(&loaded->row)) {
        commands_refuse(
            done, owner, SOUK_ERROR_INVALID,
            job_is_stood_by(&loaded->row, commands->self)
                ? "this peer stands by for the job until its buyer has collected it; the copy "
                  "then goes by itself"
            : public_key_equal(&loaded->row.keeper, commands->self)
                ? "the job has not ended; cancel it first"
                : "the job's keeper has more to report; cancel the job and wait for it, or "
                  "take it back if the keeper is gone");
        return;
    }
    store_delete_job(journal_store(commands->journal), job);
    clearing_request(commands->clearing);
    journal_await(commands->journal, done, owner);
}

struct forgetting {
    const struct commands *commands;
    struct id job;
    done_callback *done;
    void *owner;
};

static void forget_if_writable(void *owner, const GError *error) {
    g_autofree struct forgetting *forgetting = owner;
    if (error)
        forgetting->done(forgetting->owner, error);
    else
        forget(forgetting->commands, &forgetting->job, forgetting->done, forgetting->owner);
}

/* A deletion queued behind a failing commit would happen later, after being reported as failed. */
void commands_forget(const struct commands *commands, const struct id *job, done_callback *done,
                     void *owner) {
    struct forgetting forgetting = {commands, *job, done, owner};
    reserve_spend(commands->home);
    journal_await_retry(commands->journal, forget_if_writable,
                        g_memdup2(&forgetting, sizeof forgetting));
}

static void inform_core(void *owner) {
    selling_inform_core(owner);
}

void commands_settle(const struct commands *commands, const struct id *peer, int64_t credits,
                     done_callback *done, void *owner) {
    if (!store_failure(journal_store(commands->journal))) {
        store_add_settlement(journal_store(commands->journal), peer, credits);
        store_then(journal_store(commands->journal), inform_core, commands->selling, NULL);
    }
    journal_await(commands->journal, done, owner);
}
