#include "daemon/named_prerequisites.h"

#include "daemon/standbys.h"
#include "store/jobs.h"

static void note_standbys(struct named_prerequisites *found, const struct job_row *job) {
    struct standby_list own = standbys_of_job(job), shared = {0};
    for (uint32_t i = 0; i < own.count; i++)
        if (found->keeper_count == 0 || standby_list_has(&found->standbys, &own.peers[i].id))
            standby_list_add(&shared, &own.peers[i]);
    found->standbys = shared;
}

static void note_keeper(struct named_prerequisites *found, const struct job_row *job) {
    note_standbys(found, job);
    if (found->keeper_count == 0) {
        found->keeper = (struct contact){
            .id = identity_id_of(&job->keeper), .key = job->keeper, .address = job->keeper_address};
        found->first = job->id;
        found->keeper_count = 1;
    } else if (!public_key_equal(&found->keeper.key, &job->keeper)) {
        found->second = job->id;
        found->keeper_count = 2;
    }
}

static bool add(struct journal *journal, const struct public_key *buyer, const char *name,
                bool gives_outputs, struct named_prerequisites *found, GError **error) {
    struct prerequisite wanted = {.gives_outputs =
                                      gives_outputs ? GIVES_ANY_COPY : GIVES_NO_OUTPUTS};
    if (!store_find_job(journal_store(journal), name, &wanted.job, &(int64_t){0}, error))
        return false;
    g_autofree struct loaded_job *job = journal_job(journal, &wanted.job);
    if (!job || !public_key_equal(&job->row.buyer, buyer))
        return input_fail(error, "job %.12s is not one of this peer's own", name);
    /* After a take-back or a restore, a keeper may hold other results than those that count. */
    if (gives_outputs && (job->row.epoch > 0 || job->row.forked))
        wanted.gives_outputs = GIVES_BUYERS_COPY;
    bool succeeded = job->row.progress.state == JOB_SUCCEEDED;
    for (guint i = 0; i < found->list->len; i++)
        if (id_equal(&g_array_index(found->list, struct prerequisite, i).job, &wanted.job))
            return true;
    if (!succeeded)
        note_keeper(found, &job->row);
    if (!succeeded || gives_outputs)
        g_array_append_val(found->list, wanted);
    return found->list->len <= PREREQUISITES_MAX ||
           input_fail(error,
                      "a job can depend on at most %d others; make them tasks of one job, with "
                      "--array or --each",
                      PREREQUISITES_MAX);
}

bool prerequisites_find(struct journal *journal, const struct public_key *buyer, char *const *after,
                        char *const *from, struct named_prerequisites *found, GError **error) {
    *found = (struct named_prerequisites){
        .list = g_array_new(false, false, sizeof(struct prerequisite))};
    /* `from` goes first, so that a job in both lists gives its outputs. */
    char *const *lists[] = {from, after};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (char *const *name = lists[i]; *name; name++)
            if (!add(journal, buyer, *name, i == 0, found, error)) {
                g_prefix_error(error, i == 0 ? "from: " : "after: ");
                return false;
            }
    return true;
}
