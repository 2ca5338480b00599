#include "daemon/placement.h"

#include "buyer/keeper_choice.h"
#include "daemon/peer_list.h"
#include "daemon/standbys.h"
#include "net/peer_names.h"

static bool is_willing(const struct profile *peer) {
    return peer->online && peer->reachable && peer->keeps && !peer->duplicated;
}

static bool rules_out(const struct placement_limits *limits, const struct id *seller) {
    return limits->only_listed != peer_list_has(limits->sellers, seller);
}

/* The sellers. */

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

GArray *placement_list_sellers(const struct submissions_parts *parts,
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

/* The keeper. */

/* The peer that the core would have keep the job, or NULL. `allowed` may be NULL. */
static const struct profile *default_keeper(const struct submissions_parts *parts,
                                            const struct job_submission *submission,
                                            const GArray *allowed) {
    const struct profile *own = peer_directory_self(parts->directory);
    g_autoptr(GPtrArray) profiles = peer_directory_list(parts->directory);
    g_autoptr(GArray) banned = peer_list_new(parts->config->ban_sellers);
    g_autoptr(GArray) standbys = standbys_of_inviters(parts->directory, parts->membership);
    struct keeper_candidate *candidates = g_new(struct keeper_candidate, profiles->len);
    for (guint i = 0; i < profiles->len; i++) {
        const struct profile *peer = profiles->pdata[i];
        candidates[i] = (struct keeper_candidate){
            .contact = peer->contact,
            .willing = is_willing(peer),
            .room_bytes = peer->keep_room,
            .in_invitation = is_inviter(parts->membership, &peer->contact.key),
            .stands_by = contacts_have(standbys, &peer->contact.id),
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
                               const struct placement_limits *limits,
                               struct job_placement *placement, GError **error) {
    const struct named_prerequisites *found = limits->prerequisites;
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
    placement->remote = !id_equal(keeper, &parts->identity->id);
    if (placement->remote && !named && rules_out(limits, keeper))
        return input_fail(
            error,
            "job %.12s is kept by %s, which this job rules out as a seller; to let it see this "
            "job's files all the same, name it with --keeper, or else give --keeper self",
            first, label);
    const struct profile *known = peer_directory_get(parts->directory, keeper);
    placement->keeper = known ? known->contact : found->keeper;
    placement->named = true;
    return true;
}

/* While a keeper is offline, the first of its standbys that is up takes new jobs in its place. */
static const struct profile *keeper_or_standby(const struct submissions_parts *parts,
                                               const struct placement_limits *limits,
                                               const struct profile *keeper) {
    for (uint32_t i = 0; !keeper->online && i < keeper->standbys.count; i++) {
        const struct id *id = &keeper->standbys.peers[i].id;
        const struct profile *standby = peer_directory_get(parts->directory, id);
        if (standby && is_willing(standby) && !rules_out(limits, id))
            return standby;
    }
    return keeper;
}

static bool choose_keeper(const struct submissions_parts *parts,
                          const struct job_submission *submission,
                          const struct placement_limits *limits, struct job_placement *placement,
                          GError **error) {
    const struct profile *own = peer_directory_self(parts->directory), *keeper = NULL;
    const char *name = submission->keeper;
    bool has_to_join = limits->prerequisites->keeper_count > 0 && !submission->validated;
    if (!name && !has_to_join && !submission->validated && *parts->config->keeper)
        name = parts->config->keeper;
    if (name && !(keeper = named_keeper(parts, name, submission->validated, error))) {
        g_prefix_error(error, "keeper: ");
        return false;
    }
    if (has_to_join && keeper != own)
        return join_prerequisites(parts, keeper, limits, placement, error);
    if (!name)
        keeper = default_keeper(parts, submission, limits->only_listed ? limits->sellers : NULL);
    else if (!submission->keeper)
        keeper = keeper_or_standby(parts, limits, keeper);
    placement->named = name != NULL;
    placement->remote = keeper && keeper != own;
    if (placement->remote)
        placement->keeper = keeper->contact;
    return true;
}

/* The standbys. */

/* Adds the peer, or returns why it cannot stand by. The keeper and the buyer are passed over, since
 * each has its place in the succession anyway. */
static char *add_standby(const struct submissions_parts *parts,
                         const struct placement_limits *limits, const struct contact *peer,
                         struct job_placement *placement) {
    if (id_equal(&peer->id, &parts->identity->id) ||
        (placement->remote && id_equal(&peer->id, &placement->keeper.id)))
        return NULL;
    const struct profile *known = peer_directory_get(parts->directory, &peer->id);
    const char *fault = rules_out(limits, &peer->id)
                            ? "is ruled out as a seller of this job, and would see its files"
                            : standby_fault(known);
    char label[PEER_LABEL_SIZE];
    if (fault)
        return g_strdup_printf("%s %s", peer_directory_label(parts->directory, &peer->id, label),
                               fault);
    standby_list_add(&placement->standbys, known ? &known->contact : peer);
    return NULL;
}

static bool add_named_standby(const struct submissions_parts *parts,
                              const struct placement_limits *limits, const char *name,
                              struct job_placement *placement, GError **error) {
    if (g_ascii_strcasecmp(name, "none") == 0)
        return input_fail(error, "give either 'none' or peers, and not both");
    const struct profile *peer = peer_names_find(parts->directory, parts->membership, name, error);
    if (!peer)
        return false;
    if (id_equal(&peer->contact.id, &parts->identity->id))
        return input_fail(error,
                          "'%s' is the buyer, which is the last resort anyway; name "
                          "another peer",
                          name);
    if (placement->remote && id_equal(&peer->contact.id, &placement->keeper.id))
        return input_fail(error,
                          "'%s' is the job's keeper; name another peer, or another keeper "
                          "with --keeper",
                          name);
    g_autofree char *fault = add_standby(parts, limits, &peer->contact, placement);
    return !fault || input_fail(error, "%s", fault);
}

static bool add_named_standbys(const struct submissions_parts *parts,
                               const struct job_submission *submission,
                               const struct placement_limits *limits,
                               struct job_placement *placement, GError **error) {
    char *const *names = submission->standbys;
    if (!names[1] && g_ascii_strcasecmp(names[0], "none") == 0)
        return true;
    if (submission->validated)
        return input_fail(error, "only its buyer can keep a job with --validate, so it has none");
    if (g_strv_length((char **)names) > STANDBYS_MAX)
        return input_fail(error, "a job can have at most %d", STANDBYS_MAX);
    for (; *names; names++)
        if (!add_named_standby(parts, limits, *names, placement, error))
            return false;
    return true;
}

static struct standby_list usual_standbys(const struct submissions_parts *parts, bool attended,
                                          const struct placement_limits *limits,
                                          const struct job_placement *placement) {
    const struct named_prerequisites *found = limits->prerequisites;
    const struct id *id = placement->remote ? &placement->keeper.id : &parts->identity->id;
    const struct profile *keeper = peer_directory_get(parts->directory, id);
    /* The job of a `souk run` is of no use once the machine that waits for it is gone. */
    if (attended && !placement->remote)
        return (struct standby_list){0};
    /* A job can start without its buyer only where its prerequisites are. */
    if (found->keeper_count == 1 && id_equal(&found->keeper.id, id))
        return found->standbys;
    struct standby_list list = keeper ? keeper->standbys : (struct standby_list){0};
    if (list.count > 0 || !placement->remote)
        return list;
    /* A standby that keeps jobs in its keeper's place, and names none, has the other standbys. */
    return standbys_beside(parts->directory, parts->membership, id);
}

static void add_usual_standbys(const struct submissions_parts *parts, bool attended,
                               const struct placement_limits *limits,
                               struct job_placement *placement) {
    struct standby_list usual = usual_standbys(parts, attended, limits, placement);
    for (uint32_t i = 0; i < usual.count; i++) {
        g_autofree char *fault = add_standby(parts, limits, &usual.peers[i], placement);
        if (!placement->left_out)
            placement->left_out = g_steal_pointer(&fault);
    }
}

bool placement_choose(const struct submissions_parts *parts,
                      const struct job_submission *submission,
                      const struct placement_limits *limits, struct job_placement *placement,
                      GError **error) {
    if (!choose_keeper(parts, submission, limits, placement, error))
        return false;
    placement->standbys_named = submission->standbys && *submission->standbys;
    if (placement->standbys_named) {
        if (add_named_standbys(parts, submission, limits, placement, error))
            return true;
        g_prefix_error(error, "standby: ");
        return false;
    }
    if (!submission->validated)
        add_usual_standbys(parts, submission->attended, limits, placement);
    return true;
}

void placement_move_here(const struct submissions_parts *parts, bool attended,
                         const struct placement_limits *limits, struct job_placement *placement) {
    placement->remote = false;
    if (placement->standbys_named)
        return;
    placement->standbys = (struct standby_list){0};
    g_clear_pointer(&placement->left_out, g_free);
    add_usual_standbys(parts, attended, limits, placement);
}

GArray *placement_list_alternatives(const struct submissions_parts *parts) {
    GArray *contacts = standbys_of_inviters(parts->directory, parts->membership);
    for (uint32_t i = 0; contacts->len > 0 && i < parts->membership->seed_count; i++) {
        const struct seed *seed = &parts->membership->seeds[i];
        struct id id = identity_id_of(&seed->key);
        const struct profile *inviter = peer_directory_get(parts->directory, &id);
        if (inviter && seed->role == SEED_INVITER && !contacts_have(contacts, &id))
            g_array_append_val(contacts, inviter->contact);
    }
    const char *name = parts->config->keeper;
    const struct profile *keeper =
        *name ? peer_names_find(parts->directory, parts->membership, name, NULL) : NULL;
    if (keeper && keeper->standbys.count > 0) {
        g_array_append_val(contacts, keeper->contact);
        g_array_append_vals(contacts, keeper->standbys.peers, keeper->standbys.count);
    }
    return contacts;
}

bool placement_of_plain_job(const struct submissions_parts *parts,
                            struct job_placement *placement) {
    struct job_submission plain = {.terms = &(struct terms){.task_count = 1}};
    struct placement_limits limits = {.prerequisites = &(struct named_prerequisites){0}};
    g_autoptr(GArray) sellers = placement_list_sellers(parts, &plain, &limits.only_listed, NULL);
    limits.sellers = sellers;
    return sellers && placement_choose(parts, &plain, &limits, placement, NULL);
}
