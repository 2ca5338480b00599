#include "daemon/submissions.h"

#include "daemon/named_prerequisites.h"
#include "daemon/peer_list.h"
#include "job/wait_text.h"
#include "market/task_graph.h"
#include "net/peer_names.h"
#include "reuse/reuse.h"
#include "store/jobs.h"
#include "util/alarm.h"

struct pending_submission {
    struct id job; /* First, since it is the key in the tree. */
    const struct call *call;
    GArray *sellers;
    struct named_prerequisites prerequisites;
    bool only_listed, syncing;
    struct contact keeper;
    bool remote, attended;
    bool named; /* By the user, so no other will do. */
    int64_t linked_us;
    char *description, *deliver; /* Until the job has a row to hold them. */
    bool (*is_deserted)(void *owner);
    submission_done *done;
    void *owner;
};

struct submissions {
    struct submissions_parts parts;
    bool refusing;
    GTree *pending;
    struct alarm watch;
};

static void pending_free(void *item) {
    struct pending_submission *pending = item;
    call_unref(pending->call);
    g_clear_pointer(&pending->sellers, g_array_unref);
    g_clear_pointer(&pending->prerequisites.list, g_array_unref);
    g_free(pending->description);
    g_free(pending->deliver);
    g_free(pending);
}

static bool invited_us(const struct submissions_parts *parts, const struct profile *profile) {
    for (uint32_t i = 0; i < parts->membership->seed_count; i++)
        if (public_key_equal(&parts->membership->seeds[i].key, &profile->contact.key))
            return true;
    return false;
}

/* The peer that the core would have keep the job, or NULL. `allowed` may be NULL. */
static const struct profile *default_keeper(const struct submissions_parts *parts,
                                            const struct job_submission *submission,
                                            const GArray *allowed) {
    const struct profile *own = peer_directory_self(parts->directory);
    g_autoptr(GPtrArray) profiles = peer_directory_list(parts->directory);
    g_autoptr(GArray) banned = peer_list_new(parts->config->ban_sellers);
    struct keeper_candidate *candidates = g_new(struct keeper_candidate, profiles->len);
    for (guint i = 0; i < profiles->len; i++) {
        const struct profile *peer = profiles->pdata[i];
        candidates[i] = (struct keeper_candidate){
            .contact = peer->contact,
            .willing = peer->online && peer->reachable && peer->keeps && !peer->duplicated,
            .room_bytes = peer->keep_room,
            .in_invitation = invited_us(parts, peer),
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
    const struct profile *keeper = chosen ? profiles->pdata[chosen - candidates] : NULL;
    g_free(candidates);
    return keeper;
}

static const struct profile *named_keeper(const struct submissions_parts *parts, const char *name,
                                          bool validated, GError **error) {
    const struct profile *keeper =
        peer_names_find(parts->directory, parts->membership, name, error);
    char label[PEER_LABEL_SIZE];
    if (!keeper || id_equal(&keeper->contact.id, &parts->identity->id))
        return keeper;
    if (validated)
        input_fail(error, "a job with --validate is kept by its buyer; leave out --keeper");
    else if (!keeper->reachable)
        input_fail(error, "%s cannot be reached from outside, so it cannot keep jobs",
                   peer_directory_label(parts->directory, &keeper->contact.id, label));
    else
        return keeper;
    return NULL;
}

/* Only the keeper of its prerequisites can start a job while the buyer is away. Only the buyer sees
 * the jobs of several keepers. `named` is the keeper that the user asked for, or NULL. */
static bool join_prerequisites(const struct submissions_parts *parts, const struct profile *named,
                               struct pending_submission *pending, GError **error) {
    const struct named_prerequisites *found = &pending->prerequisites;
    const struct id *keeper = &found->keeper.id;
    char label[PEER_LABEL_SIZE], first[ID_TEXT_SIZE], second[ID_TEXT_SIZE];
    peer_directory_label(parts->directory, keeper, label);
    id_to_text(&found->first, first);
    if (found->keeper_count > 1)
        return input_fail(
            error,
            "jobs %.12s and %.12s have different keepers; keep this job here with --keeper self",
            first, id_to_text(&found->second, second));
    if (named && !id_equal(&named->contact.id, keeper))
        return input_fail(error,
                          "keeper: job %.12s is kept by %s, so a job that depends on it is kept "
                          "there, or here with --keeper self",
                          first, label);
    pending->remote = !id_equal(keeper, &parts->identity->id);
    if (pending->remote && !named &&
        pending->only_listed != peer_list_has(pending->sellers, keeper))
        return input_fail(
            error,
            "job %.12s is kept by %s, which this job rules out as a seller; to let it see this "
            "job's files all the same, name it with --keeper, or else give --keeper self",
            first, label);
    const struct profile *known = peer_directory_get(parts->directory, keeper);
    pending->keeper = known ? known->contact : found->keeper;
    pending->named = true;
    return true;
}

/* `allowed` are the only sellers that may run the job, or NULL. */
static bool choose_keeper(const struct submissions_parts *parts,
                          const struct job_submission *submission, const GArray *allowed,
                          struct pending_submission *pending, GError **error) {
    const struct profile *own = peer_directory_self(parts->directory), *keeper = NULL;
    const char *name = submission->keeper;
    bool has_to_join = pending->prerequisites.keeper_count > 0 && !submission->validated;
    if (!name && !has_to_join && !submission->validated && *parts->config->keeper)
        name = parts->config->keeper;
    if (name && !(keeper = named_keeper(parts, name, submission->validated, error))) {
        g_prefix_error(error, "keeper: ");
        return false;
    }
    pending->attended = submission->attended;
    if (has_to_join && keeper != own)
        return join_prerequisites(parts, keeper, pending, error);
    if (!name)
        keeper = default_keeper(parts, submission, allowed);
    pending->named = name != NULL;
    pending->remote = keeper && keeper != own;
    if (pending->remote)
        pending->keeper = keeper->contact;
    return true;
}

static bool add_named(const struct submissions_parts *parts, GArray *list, char *const *names,
                      GError **error) {
    for (; names && *names; names++) {
        struct id id;
        if (!peer_names_find_id(parts->directory, parts->membership, *names, &id, error))
            return false;
        g_array_append_val(list, id);
    }
    return true;
}

static GArray *list_sellers(const struct submissions_parts *parts,
                            const struct job_submission *submission, bool *only_listed,
                            GError **error) {
    g_autoptr(GArray) banned = peer_list_new(parts->config->ban_sellers);
    g_autoptr(GArray) always = peer_list_new(parts->config->allow_sellers);
    g_autoptr(GArray) allowed = peer_list_new(NULL);
    if (!add_named(parts, banned, submission->banned_sellers, error) ||
        !add_named(parts, allowed, submission->allowed_sellers, error))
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

static struct bytes contents_of(GArray *array) {
    return (struct bytes){(uint8_t *)array->data,
                          (size_t)array->len * g_array_get_element_size(array)};
}

struct reuse *submissions_plan_reuse(struct submissions *submissions, struct job *job,
                                     GError **error) {
    const struct submissions_parts *parts = &submissions->parts;
    struct id id;
    for (char **name = job->from; *name; name++)
        if (store_find_job(journal_store(parts->journal), *name, &id, &(int64_t){0}, NULL))
            id_to_text(&id, *name = g_realloc(*name, ID_TEXT_SIZE));
    struct reuse_limits limits = {0};
    struct job_submission names = {.allowed_sellers = job->allowed_sellers,
                                   .banned_sellers = job->banned_sellers};
    g_autoptr(GArray) sellers = list_sellers(parts, &names, &limits.only_listed, error);
    struct named_prerequisites found = {0};
    bool named = sellers && prerequisites_find(parts->journal, &parts->identity->key, job->after,
                                               job->from, &found, error);
    g_autoptr(GArray) prerequisites = found.list;
    if (!named)
        return NULL;
    limits.sellers = contents_of(sellers);
    limits.prerequisites = contents_of(prerequisites);
    return reuse_new(journal_store(parts->journal), job, &limits);
}

static void submit(struct submissions *submissions, struct pending_submission *pending) {
    struct peer *peer = loop_peer(submissions->parts.loop);
    pending->linked_us = loop_clock(submissions->parts.loop)->now_us;
    peer_submit(peer, &(struct submission){
                          .call = pending->call,
                          .keeper = pending->remote ? &pending->keeper : NULL,
                          .only_listed = pending->only_listed,
                          .sellers = contents_of(pending->sellers),
                          .prerequisites = contents_of(pending->prerequisites.list),
                          .provisional = pending->syncing,
                      });
}

static bool start(struct submissions *submissions, const struct job_submission *submission,
                  struct pending_submission *pending, GError **error) {
    const GError *failure = store_failure(journal_store(submissions->parts.journal));
    if (failure) {
        g_propagate_error(error, g_error_copy(failure));
        return false;
    }
    if (submissions->refusing)
        return fail_with(error, SOUK_ERROR_DOWN, "the peer is stopping; submit after `souk up`");
    pending->sellers = list_sellers(&submissions->parts, submission, &pending->only_listed, error);
    if (!pending->sellers ||
        !prerequisites_find(submissions->parts.journal, &submissions->parts.identity->key,
                            submission->after, submission->from, &pending->prerequisites, error) ||
        !choose_keeper(&submissions->parts, submission,
                       pending->only_listed ? pending->sellers : NULL, pending, error))
        return false;
    struct env *env = peer_env(loop_peer(submissions->parts.loop));
    struct terms terms = *submission->terms;
    prerequisites_seal(env, contents_of(pending->prerequisites.list), &terms);
    pending->call = call_sign(env, &terms);
    if (!pending->call)
        return input_fail(error, "the job's public terms do not fit in one call; shorten its "
                                 "name, e-mail address or requirements");
    if (submission->graph && !task_graph_matches(submission->graph, pending->call))
        return input_fail(error, "a step's public terms do not fit in one call with the job's; "
                                 "shorten the name, e-mail address or that step's requirements");
    pending->job = *submission->id = pending->call->id;
    pending->description = g_strdup(submission->description);
    pending->deliver = g_strdup(submission->deliver);
    g_tree_insert(submissions->pending, pending, pending);
    submit(submissions, pending);
    return true;
}

static bool may_take_long(const struct pending_submission *pending) {
    return pending->remote || pending->syncing;
}

void submissions_add(struct submissions *submissions, const struct job_submission *submission,
                     submission_done *done, void *owner) {
    struct pending_submission *pending = g_new(struct pending_submission, 1);
    *pending = (struct pending_submission){.syncing = submission->syncing,
                                           .is_deserted = submission->is_deserted,
                                           .done = done,
                                           .owner = owner};
    g_autoptr(GError) error = NULL;
    if (!start(submissions, submission, pending, &error)) {
        pending_free(pending);
        done(owner, NULL, NULL, error);
    } else if (may_take_long(pending) && !alarm_is_set(&submissions->watch))
        alarm_set(&submissions->watch, SECOND_US);
} // NOLINT(clang-analyzer-unix.Malloc): `start` has put it in the tree.

bool submissions_can_wait(const struct submissions *submissions, const struct id *job) {
    const struct pending_submission *pending = g_tree_lookup(submissions->pending, job);
    return pending && pending->attended && !pending->remote;
}

void submissions_on_saved(struct submissions *submissions, const struct id *job) {
    struct pending_submission *pending = g_tree_lookup(submissions->pending, job);
    if (!pending || (!pending->description && !pending->deliver))
        return;
    store_describe_job(journal_store(submissions->parts.journal), job, pending->description,
                       pending->deliver);
    g_clear_pointer(&pending->description, g_free);
    g_clear_pointer(&pending->deliver, g_free);
}

static void finish(struct submissions *submissions, struct pending_submission *pending,
                   const GError *error) {
    g_tree_steal(submissions->pending, &pending->job);
    const struct profile *keeper = NULL;
    struct profile forgotten = {.contact = pending->keeper};
    if (!error && pending->remote &&
        !(keeper = peer_directory_get(submissions->parts.directory, &pending->keeper.id)))
        keeper = &forgotten;
    pending->done(pending->owner, error ? NULL : &pending->job, keeper, error);
    pending_free(pending);
}

static void cancel_and_finish(struct submissions *submissions, struct pending_submission *pending,
                              const GError *error) {
    g_autofree struct loaded_job *job = journal_job(submissions->parts.journal, &pending->job);
    if (pending->syncing)
        peer_withdraw(loop_peer(submissions->parts.loop), &pending->job);
    else if (job)
        peer_command(loop_peer(submissions->parts.loop), &job->row, COMMAND_CANCEL);
    finish(submissions, pending, error);
}

static enum hand_over_step next_step(struct submissions *submissions,
                                     const struct pending_submission *pending, bool refused,
                                     bool link_broke) {
    return keeper_review_hand_over(&(struct hand_over_attempt){
        .named = pending->named,
        .buyer_reachable = peer_directory_self(submissions->parts.directory)->reachable,
        .refused = refused,
        .link_broke = link_broke,
        .unlinked_us = loop_clock(submissions->parts.loop)->now_us - pending->linked_us,
    });
}

static void give_up_on_keeper(struct submissions *submissions, struct pending_submission *pending,
                              enum hand_over_step step, const char *reason) {
    char label[PEER_LABEL_SIZE];
    g_autoptr(GError) error = NULL;
    g_autofree struct loaded_job *job = journal_job(submissions->parts.journal, &pending->job);
    fail_with(&error, SOUK_ERROR_FAILED,
              "%s did not take the job: %s; name another keeper with --keeper, or keep it here "
              "with --keeper self",
              peer_directory_label(submissions->parts.directory, &pending->keeper.id, label),
              reason);
    if (step == HAND_OVER_WITHDRAW || !job) {
        cancel_and_finish(submissions, pending, error);
        return;
    }
    g_message("%s did not take a job (%s), so it is kept here", label, reason);
    pending->remote = false;
    peer_take_back(loop_peer(submissions->parts.loop), &job->row);
}

/* Until then, the keeper may yet ask for results that only the buyer has. */
static bool has_looked_at_prerequisites(const struct job_progress *progress) {
    return progress->readiness != UNREADY_CHECKING && progress->waiting.cause != WAIT_BINDING;
}

void submissions_on_committed(struct submissions *submissions, const struct job_row *job) {
    struct pending_submission *pending = g_tree_lookup(submissions->pending, &job->id);
    bool kept_here = public_key_equal(&job->keeper, &submissions->parts.identity->key);
    /* A row that still names a keeper that was given up on is out of date. */
    if (!pending || (!pending->remote && !kept_here))
        return;
    pending->remote = !kept_here; /* The user may have taken the job back. */
    if (pending->remote && job->handover == HANDOVER_REFUSED) {
        g_autofree char *reason = wait_text(&job->progress.waiting, &(struct terms){0}, NULL, "");
        give_up_on_keeper(submissions, pending, next_step(submissions, pending, true, false),
                          reason ? reason : "it gave no reason");
    } else if (((!pending->remote || job->handover == HANDOVER_KEPT) &&
                has_looked_at_prerequisites(&job->progress)) ||
               job->progress.state != JOB_OPEN) {
        finish(submissions, pending, NULL);
    }
}

static gboolean list_one(void *job, void *item, void *list) {
    (void)job;
    g_ptr_array_add(list, item);
    return false;
}

/* A copy, since its members may be finished on the way. */
static GPtrArray *list_pending(const struct submissions *submissions) {
    GPtrArray *list = g_ptr_array_new();
    g_tree_foreach(submissions->pending, list_one, list);
    return list;
}

/* Sellers may be at work on the job already, and are paid as soon as it is kept. */
static bool cancel_if_deserted(struct submissions *submissions,
                               struct pending_submission *pending) {
    if (!pending->is_deserted(pending->owner))
        return false;
    g_autoptr(GError) error =
        g_error_new(SOUK_ERROR, SOUK_ERROR_FAILED, "the submission was interrupted");
    cancel_and_finish(submissions, pending, error);
    return true;
}

void submissions_on_synced(struct submissions *submissions, const struct id *package,
                           const GError *error) {
    g_autoptr(GPtrArray) list = list_pending(submissions);
    for (guint i = 0; i < list->len; i++) {
        struct pending_submission *pending = list->pdata[i];
        if (!pending->syncing || !id_equal(&pending->call->terms.package, package))
            continue;
        if (error) {
            cancel_and_finish(submissions, pending, error);
        } else if (!cancel_if_deserted(submissions, pending)) {
            pending->syncing = false;
            submit(submissions, pending);
        }
    }
}

static void check_keeper(struct submissions *submissions, struct pending_submission *pending,
                         const struct public_key *broken) {
    bool linked = links_find(submissions->parts.links, &pending->keeper.key) != LINK_NONE;
    if (linked)
        pending->linked_us = loop_clock(submissions->parts.loop)->now_us;
    enum hand_over_step step =
        next_step(submissions, pending, false,
                  !linked && broken && public_key_equal(broken, &pending->keeper.key));
    if (step != HAND_OVER_WAIT) {
        peer_directory_mark_offline(submissions->parts.directory, &pending->keeper.id);
        give_up_on_keeper(submissions, pending, step, "it cannot be reached");
    }
}

/* `broken` is a peer whose link has just closed, or NULL. */
static void check_all(struct submissions *submissions, const struct public_key *broken) {
    g_autoptr(GPtrArray) list = list_pending(submissions);
    loop_catch_up(submissions->parts.loop);
    for (guint i = 0; i < list->len; i++) {
        struct pending_submission *pending = list->pdata[i];
        if (!may_take_long(pending) || cancel_if_deserted(submissions, pending))
            continue;
        alarm_set(&submissions->watch, SECOND_US);
        if (!pending->syncing)
            check_keeper(submissions, pending, broken);
    }
}

static void on_watch(void *owner) {
    check_all(owner, NULL);
}

void submissions_on_link_broken(struct submissions *submissions, const struct public_key *peer) {
    check_all(submissions, peer);
}

void submissions_fail_all(struct submissions *submissions, const GError *error) {
    for (GTreeNode *first; (first = g_tree_node_first(submissions->pending));)
        cancel_and_finish(submissions, g_tree_node_value(first), error);
}

void submissions_refuse_new(struct submissions *submissions) {
    submissions->refusing = true;
}

void submissions_configure(struct submissions *submissions, const struct config *config) {
    submissions->parts.config = config;
}

struct submissions *submissions_new(const struct submissions_parts *parts) {
    struct submissions *submissions = g_new(struct submissions, 1);
    *submissions = (struct submissions){
        .parts = *parts, .pending = g_tree_new_full(id_order, NULL, NULL, pending_free)};
    alarm_init(&submissions->watch, loop_events(parts->loop), on_watch, submissions);
    return submissions;
}

void submissions_free(struct submissions *submissions) {
    if (!submissions)
        return;
    alarm_clear(&submissions->watch);
    g_tree_unref(submissions->pending);
    g_free(submissions);
}
