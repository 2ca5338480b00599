/* Why sellers pass over a kind of job, put into words for its buyer. */
#include "buyer/kept.h"

enum { DECLINERS_MAX = 100, REASONS_MAX = 4 };

struct declines {
    uint32_t seller_count, reason_count;
    struct public_key sellers[DECLINERS_MAX];
    uint8_t reason_of[DECLINERS_MAX]; /* REASONS_MAX for any beyond the first few. */
    char reasons[REASONS_MAX][REASON_SIZE];
    char published[WAITING_SIZE];
};

static uint8_t intern_reason(struct declines *declines, const char *reason) {
    uint32_t at = 0;
    while (at < declines->reason_count && strcmp(declines->reasons[at], reason) != 0)
        at++;
    if (at == declines->reason_count && at < REASONS_MAX)
        g_strlcpy(declines->reasons[declines->reason_count++], reason, REASON_SIZE);
    return (uint8_t)at;
}

void declines_add(struct kind *kind, const struct public_key *seller, const char *reason) {
    if (kind->declines == NULL)
        kind->declines = g_new0(struct declines, 1);
    struct declines *declines = kind->declines;
    uint32_t at = 0;
    while (at < declines->seller_count && !public_key_equal(&declines->sellers[at], seller))
        at++;
    if (at == DECLINERS_MAX)
        return;
    declines->seller_count = MAX(declines->seller_count, at + 1);
    declines->sellers[at] = *seller;
    declines->reason_of[at] = intern_reason(declines, reason);
    /* Each new wording rewrites every job of the kind, so all but the first wait for the tick. */
    if (kind->unanswered && declines->published[0] == '\0')
        declines_publish(kind);
}

static void summarise(const struct declines *declines, char *text, size_t size) {
    uint32_t sellers = declines->seller_count, counts[REASONS_MAX + 1] = {0};
    for (uint32_t i = 0; i < sellers; i++)
        counts[declines->reason_of[i]]++;
    g_snprintf(text, size, "%u%s seller%s saw it", sellers,
               sellers == DECLINERS_MAX ? " or more" : "", sellers == 1 ? "" : "s");
    for (uint32_t i = 0; i < declines->reason_count; i++) {
        size_t used = strlen(text);
        if (counts[i] == sellers)
            g_snprintf(text + used, size - used, "; none has %s", declines->reasons[i]);
        else if (counts[i] > 0)
            g_snprintf(text + used, size - used, "; %u lack%s %s", counts[i],
                       counts[i] == 1 ? "s" : "", declines->reasons[i]);
    }
}

void declines_publish(struct kind *kind) {
    struct declines *declines = kind->declines;
    if (declines == NULL)
        return;
    if (kind->taken_seats > 0) {
        if (declines->published[0] != '\0')
            declines_clear(kind);
        return;
    }
    char text[(REASONS_MAX + 1) * (REASON_SIZE + 20)];
    summarise(declines, text, sizeof text);
    text_assign(declines->published, sizeof declines->published, text);
    EACH_MEMBER (struct kept_job, job, &kind->jobs)
        if (job->in_fresh.queue != NULL || job->level_tasks[0] > 0)
            kept_job_set_waiting(job, declines->published);
}

void declines_clear(struct kind *kind) {
    struct declines *declines = g_steal_pointer(&kind->declines);
    if (declines == NULL || declines->published[0] == '\0') {
        g_free(declines);
        return;
    }
    EACH_MEMBER (struct kept_job, job, &kind->jobs)
        if (job->row.progress.state == JOB_OPEN)
            kept_job_set_waiting(job, "");
    g_free(declines);
}
