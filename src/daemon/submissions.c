#include "daemon/submissions.h"

#include "job/wait_text.h"
#include "net/links.h"
#include "net/peer_directory.h"
#include "net/peer_list.h"
#include "store/journal.h"

struct pending {
    struct id job; /* First, since it is the key in the tree. */
    struct contact keeper;
    bool remote, attended;
    bool named; /* By the user, so no other will do. */
    int64_t linked_us;
    char *description, *deliver; /* Until the job has a row to hold them. */
    host_submitted *done;
    void *owner;
};

struct submissions {
    GTree *pending;
    struct alarm watch;
};

static void pending_free(void *item) {
    struct pending *pending = item;
    g_free(pending->description);
    g_free(pending->deliver);
    g_free(pending);
}

static bool invited_us(const struct host *host, const struct profile *profile) {
    for (uint32_t i = 0; i < host->membership.seed_count; i++)
        if (public_key_equal(&host->membership.seeds[i].key, &profile->contact.key))
            return true;
    return false;
}

/* The peer that the core would have keep the job, or NULL. `allowed` may be NULL. */
static const struct profile *
default_keeper(struct host *host, const struct host_submission *submission, const GArray *allowed) {
    const struct profile *own = host_own_profile(host);
    g_autoptr(GPtrArray) profiles = host_profiles(host);
    g_autoptr(GArray) banned = peer_list_new(host->config->ban_sellers);
    g_autofree struct keeper_candidate *candidates = g_new(struct keeper_candidate, profiles->len);
    for (guint i = 0; i < profiles->len; i++) {
        const struct profile *peer = profiles->pdata[i];
        candidates[i] = (struct keeper_candidate){
            .contact = peer->contact,
            .willing = peer->online && peer->reachable && peer->keeps && !peer->duplicated,
            .room_bytes = peer->keep_room,
            .in_invitation = invited_us(host, peer),
            .listed = allowed && peer_list_has(allowed, &peer->contact.id),
            .banned = peer_list_has(banned, &peer->contact.id),
        };
    }
    struct keeper_needs needs = {
        .package_bytes = submission->terms->package_bytes,
        .validated = submission->validated,
        .only_listed = allowed != NULL,
        .attended = submission->attended,
        .buyer_reachable = own->reachable,
        .buyer_keeps = own->keeps,
    };
    const struct keeper_candidate *chosen = keeper_choose(&needs, candidates, profiles->len);
    return chosen ? profiles->pdata[chosen - candidates] : NULL;
}

static const struct profile *named_keeper(struct host *host, const char *name, bool validated,
                                          GError **error) {
    const struct profile *keeper = host_find_peer(host, name, error);
    char label[PEER_LABEL_SIZE];
    if (!keeper || id_equal(&keeper->contact.id, &host->identity.id))
        return keeper;
    if (validated)
        input_fail(error, "a job with --validate is kept by its buyer; leave out --keeper");
    else if (!keeper->reachable)
        input_fail(error, "%s cannot be reached from outside, so it cannot keep jobs",
                   host_label(host, &keeper->contact.id, label));
    else
        return keeper;
    return NULL;
}

/* `allowed` are the only sellers that may run the job, or NULL. */
static bool choose_keeper(struct host *host, const struct host_submission *submission,
                          const GArray *allowed, struct pending *pending, GError **error) {
    const struct profile *own = host_own_profile(host), *keeper = NULL;
    const char *name = submission->keeper;
    if (!name && !submission->validated && *host->config->keeper)
        name = host->config->keeper;
    if (name && !(keeper = named_keeper(host, name, submission->validated, error))) {
        g_prefix_error(error, "keeper: ");
        return false;
    }
    if (!name)
        keeper = default_keeper(host, submission, allowed);
    pending->named = name != NULL;
    pending->attended = submission->attended;
    pending->remote = keeper && keeper != own;
    if (pending->remote)
        pending->keeper = keeper->contact;
    return true;
}

static bool add_named(struct host *host, GArray *list, char *const *names, GError **error) {
    for (; names && *names; names++) {
        struct id id;
        if (!id_from_text(*names, &id)) {
            const struct profile *profile = host_find_peer(host, *names, error);
            if (!profile)
                return false;
            id = profile->contact.id;
        }
        g_array_append_val(list, id);
    }
    return true;
}

static GArray *list_sellers(struct host *host, const struct host_submission *submission,
                            bool *only_listed, GError **error) {
    g_autoptr(GArray) banned = peer_list_new(host->config->ban_sellers);
    g_autoptr(GArray) always = peer_list_new(host->config->allow_sellers);
    g_autoptr(GArray) allowed = peer_list_new(NULL);
    if (!add_named(host, banned, submission->banned_sellers, error) ||
        !add_named(host, allowed, submission->allowed_sellers, error))
        return NULL;
    *only_listed = allowed->len > 0 || always->len > 0;
    if (allowed->len == 0)
        g_array_append_vals(allowed, always->data, always->len);
    else if (always->len > 0)
        peer_list_drop(allowed, always, false);
    peer_list_drop(allowed, banned, true);

    GArray *list = *only_listed ? allowed : banned;
    if (*only_listed && list->len == 0)
        input_fail(error, "every seller is ruled out; check --allow-seller and --ban-seller "
                          "against the settings allow-sellers and ban-sellers");
    else if (list->len > SELLER_LIST_MAX)
        input_fail(error, "a job can allow or ban at most %d sellers", SELLER_LIST_MAX);
    else
        return g_array_ref(list);
    return NULL;
}

static struct value text_or_null(const char *text) {
    return text ? value_text(text) : value_null();
}

static bool start(struct host *host, const struct host_submission *submission,
                  struct pending *pending, GError **error) {
    if (store_failure(host->store)) {
        g_propagate_error(error, g_error_copy(store_failure(host->store)));
        return false;
    }
    if (host->stopping)
        return fail_with(error, HOST_ERROR_DOWN, "the peer is stopping; submit after `souk up`");
    struct submission terms = {0};
    g_autoptr(GArray) sellers = list_sellers(host, submission, &terms.only_listed, error);
    if (!sellers ||
        !choose_keeper(host, submission, terms.only_listed ? sellers : NULL, pending, error))
        return false;
    terms.call = call_sign(peer_env(host_peer(host)), submission->terms);
    if (!terms.call)
        return input_fail(error, "the job's public terms do not fit in one call; shorten its "
                                 "name, e-mail address or requirements");
    terms.keeper = pending->remote ? &pending->keeper : NULL;
    terms.sellers = (struct bytes){(uint8_t *)sellers->data, sellers->len * sizeof(struct id)};
    pending->job = terms.call->id;
    pending->linked_us = host->clock.now_us;
    pending->description = g_strdup(submission->description);
    pending->deliver = g_strdup(submission->deliver);
    g_tree_insert(host->submissions->pending, pending, pending);
    peer_submit(host->peer, &terms);
    call_unref(terms.call);
    return true;
}

void host_submit(struct host *host, const struct host_submission *submission, host_submitted *done,
                 void *owner) {
    struct pending *pending = g_new(struct pending, 1);
    *pending = (struct pending){.done = done, .owner = owner};
    g_autoptr(GError) error = NULL;
    if (!start(host, submission, pending, &error)) {
        pending_free(pending);
        done(owner, NULL, NULL, error);
    } else if (pending->remote && !alarm_is_set(&host->submissions->watch))
        alarm_set(&host->submissions->watch, SECOND_US);
} // NOLINT(clang-analyzer-unix.Malloc): `start` has put it in the tree.

bool submissions_can_wait(const struct host *host, const struct id *job) {
    const struct pending *pending = g_tree_lookup(host->submissions->pending, job);
    return pending && pending->attended && !pending->remote;
}

void submissions_on_saved(struct host *host, const struct id *job) {
    struct pending *pending = g_tree_lookup(host->submissions->pending, job);
    if (!pending || (!pending->description && !pending->deliver))
        return;
    store_write(
        host->store, "UPDATE jobs SET description = ?, deliver = ? WHERE id = ?",
        VALUES(text_or_null(pending->description), text_or_null(pending->deliver), value_id(job)));
    g_clear_pointer(&pending->description, g_free);
    g_clear_pointer(&pending->deliver, g_free);
}

static void finish(struct host *host, struct pending *pending, const GError *error) {
    g_tree_steal(host->submissions->pending, &pending->job);
    const struct profile *keeper = NULL;
    struct profile forgotten = {.contact = pending->keeper};
    if (!error && pending->remote && !(keeper = host_profile(host, &pending->keeper.id)))
        keeper = &forgotten;
    pending->done(pending->owner, error ? NULL : &pending->job, keeper, error);
    pending_free(pending);
}

static void withdraw(struct host *host, struct pending *pending, const GError *error) {
    g_autofree struct loaded_job *job = journal_job(host, &pending->job);
    if (job)
        peer_command(host_peer(host), &job->row, COMMAND_CANCEL);
    finish(host, pending, error);
}

static enum hand_over_step next_step(struct host *host, const struct pending *pending, bool refused,
                                     bool link_broke) {
    return keeper_review_hand_over(&(struct hand_over_attempt){
        .named = pending->named,
        .buyer_reachable = host_own_profile(host)->reachable,
        .refused = refused,
        .link_broke = link_broke,
        .unlinked_us = host->clock.now_us - pending->linked_us,
    });
}

static void give_up_on_keeper(struct host *host, struct pending *pending, enum hand_over_step step,
                              const char *reason) {
    char label[PEER_LABEL_SIZE];
    g_autoptr(GError) error = NULL;
    g_autofree struct loaded_job *job = journal_job(host, &pending->job);
    fail_with(&error, HOST_ERROR_FAILED,
              "%s did not take the job: %s; name another keeper with --keeper, or keep it here "
              "with --keeper self",
              host_label(host, &pending->keeper.id, label), reason);
    if (step == HAND_OVER_WITHDRAW || !job) {
        withdraw(host, pending, error);
        return;
    }
    g_message("%s did not take a job (%s), so it is kept here", label, reason);
    pending->remote = false;
    peer_take_back(host_peer(host), &job->row);
}

void submissions_on_committed(struct host *host, const struct job_row *job) {
    struct pending *pending = g_tree_lookup(host->submissions->pending, &job->id);
    if (!pending || pending->remote == public_key_equal(&job->keeper, &host->identity.key))
        return;
    if (pending->remote && job->handover == HANDOVER_REFUSED) {
        g_autofree char *reason = wait_text(&job->progress.waiting, &(struct terms){0}, NULL, "");
        give_up_on_keeper(host, pending, next_step(host, pending, true, false),
                          reason ? reason : "it gave no reason");
    } else if (!pending->remote || job->handover == HANDOVER_KEPT ||
               job->progress.state != JOB_OPEN) {
        finish(host, pending, NULL);
    }
}

static gboolean list_remote(void *job, void *item, void *list) {
    (void)job;
    if (((struct pending *)item)->remote)
        g_ptr_array_add(list, item);
    return false;
}

/* `broken` is a peer whose link has just closed, or NULL. */
static void check_keepers(struct host *host, const struct public_key *broken) {
    g_autoptr(GPtrArray) remote = g_ptr_array_new();
    g_tree_foreach(host->submissions->pending, list_remote, remote);
    host_catch_up(host);
    for (guint i = 0; i < remote->len; i++) {
        struct pending *pending = remote->pdata[i];
        bool linked = links_find(host->links, &pending->keeper.key) != LINK_NONE;
        if (linked)
            pending->linked_us = host->clock.now_us;
        enum hand_over_step step =
            next_step(host, pending, false,
                      !linked && broken && public_key_equal(broken, &pending->keeper.key));
        if (step != HAND_OVER_WAIT) {
            roster_mark_offline(host, &pending->keeper.id);
            give_up_on_keeper(host, pending, step, "it cannot be reached");
        }
    }
    if (remote->len > 0)
        alarm_set(&host->submissions->watch, SECOND_US);
}

static void on_watch(void *owner) {
    check_keepers(owner, NULL);
}

void submissions_on_link_broken(struct host *host, const struct public_key *peer) {
    check_keepers(host, peer);
}

void submissions_fail_all(struct host *host, const GError *error) {
    for (GTreeNode *first; (first = g_tree_node_first(host->submissions->pending));)
        withdraw(host, g_tree_node_value(first), error);
}

void submissions_open(struct host *host) {
    host->submissions = g_new(struct submissions, 1);
    host->submissions->pending = g_tree_new_full(id_order, NULL, NULL, pending_free);
    alarm_init(&host->submissions->watch, host->events, on_watch, host);
}

void submissions_close(struct host *host) {
    if (!host->submissions)
        return;
    alarm_clear(&host->submissions->watch);
    g_tree_unref(host->submissions->pending);
    g_clear_pointer(&host->submissions, g_free);
}
