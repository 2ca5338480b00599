#include "keeper/declines.h"

#include "keeper/canvass.h"

enum { DECLINERS_MAX = 100, REASONS_MAX = 4, JOBS_WORDED_AT_ONCE = 1024 };

struct decliner {
    struct public_key seller;
    uint8_t reason; /* REASONS_MAX for any beyond the first few. */
};

struct declines {
    bool published;
    char *reasons[REASONS_MAX]; /* NULL past the last. */
    uint32_t count;
    struct decliner decliners[];
};

static uint8_t intern_reason(struct declines *declines, const char *reason) {
    for (uint32_t at = 0; at < REASONS_MAX; at++) {
        if (declines->reasons[at] == NULL)
            declines->reasons[at] = g_strdup(reason);
        if (strcmp(declines->reasons[at], reason) == 0)
            return (uint8_t)at;
    }
    return REASONS_MAX;
}

bool declines_are_wanted(const struct kind *kind) {
    return kind->shunned && (kind->declines == NULL || kind->declines->count < DECLINERS_MAX);
}

void declines_add(struct kind *kind, const struct public_key *seller, const char *reason) {
    if (kind->declines == NULL)
        kind->declines = g_new0(struct declines, 1);
    struct declines *declines = kind->declines;
    uint32_t at = 0;
    while (at < declines->count && !public_key_equal(&declines->decliners[at].seller, seller))
        at++;
    if (at == DECLINERS_MAX)
        return;
    if (at == declines->count) {
        size_t size = sizeof *declines + ++declines->count * sizeof(struct decliner);
        declines = kind->declines = g_realloc(declines, size);
    }
    declines->decliners[at] = (struct decliner){*seller, intern_reason(declines, reason)};
    /* Each new wording rewrites the kind's jobs, so all but the first wait for the tick. */
    if (kind->shunned && !declines->published)
        declines_publish(kind);
}

static void summarise(const struct declines *declines, char words[static WAITING_SIZE]) {
    uint32_t sellers = declines->count, counts[REASONS_MAX + 1] = {0};
    for (uint32_t i = 0; i < sellers; i++)
        counts[declines->decliners[i].reason]++;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%u%s seller%s saw it", sellers,
                    sellers == DECLINERS_MAX ? " or more" : "", sellers == 1 ? "" : "s");
    for (uint32_t i = 0; i < REASONS_MAX; i++) {
        if (counts[i] == sellers)
            g_string_append_printf(text, "; none has %s", declines->reasons[i]);
        else if (counts[i] > 0)
            g_string_append_printf(text, "; %u lack%s %s", counts[i], counts[i] == 1 ? "s" : "",
                                   declines->reasons[i]);
    }
    text_assign(words, WAITING_SIZE, text->str);
}

static void explain(struct kind *kind) {
    char words[WAITING_SIZE];
    summarise(kind->declines, words);
    kind->declines->published = true;
    for (uint32_t left = MIN(kind->jobs.length, JOBS_WORDED_AT_ONCE); left > 0; left--) {
        struct kept_job *job = members_rotate(&kind->jobs);
        if ((job->in_fresh.queue != NULL || job->level_tasks[0] > 0) && !canvass_explains(job)) {
            kept_job_set_waiting(job, words);
            member_join(&job->in_explained, &kind->explained);
        }
    }
}

void declines_publish(struct kind *kind) {
    if (kind->declines != NULL && kind->shunned) {
        explain(kind);
        return;
    }
    for (uint32_t left = MIN(kind->explained.length, JOBS_WORDED_AT_ONCE); left > 0; left--)
        kept_job_set_waiting(g_queue_peek_head(&kind->explained), "");
}

void declines_forget(struct kind *kind) {
    for (uint32_t i = 0; kind->declines != NULL && i < REASONS_MAX; i++)
        g_free(kind->declines->reasons[i]);
    g_clear_pointer(&kind->declines, g_free);
}
