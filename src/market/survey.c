#include "market/survey.h"

#include "dht/value_lookup.h"
#include "market/label.h"

#include <assert.h>
#include <glib.h>

enum { PARALLEL_LOOKUPS = 8 };

/* One of the PARALLEL_LOOKUPS readers, each of which looks up one key after another. */
struct survey_reader {
    struct offer_survey *survey;
    struct value_lookup *value_lookup;
};

struct offer_survey {
    struct env *env;
    struct dht *dht;
    const struct survey_listener *listener;
    void *owner;
    bool one_job;
    struct id job;
    uint32_t keys, keys_begun, keys_read;
    GTree *jobs_reported;
    struct survey_reader readers[PARALLEL_LOOKUPS];
};

void survey_cancel(struct offer_survey *survey) {
    for (size_t i = 0; i < PARALLEL_LOOKUPS; i++)
        value_lookup_free(survey->readers[i].value_lookup);
    g_tree_destroy(survey->jobs_reported);
    g_free(survey);
}

static void report(struct offer_survey *survey, const struct record *record) {
    struct offer offer;
    const struct call *call =
        offer_from_record(record, &offer) ? call_open(survey->env, offer.call) : NULL;
    if (call && (!survey->one_job || id_equal(&call->id, &survey->job)) &&
        !g_tree_lookup(survey->jobs_reported, &call->id)) {
        g_tree_insert(survey->jobs_reported, g_memdup2(&call->id, sizeof call->id), survey);
        survey->listener->on_offer(survey->owner, &record->owner, call, &offer.advert);
    }
    call_unref(call);
}

static value_lookup_handler on_values_found;

static void read_next_key(struct survey_reader *reader) {
    struct offer_survey *survey = reader->survey;
    if (survey->keys_begun == survey->keys)
        return;
    struct id key = survey->one_job ? survey->job : shard_label(survey->keys_begun);
    survey->keys_begun++;
    reader->value_lookup = value_lookup_start(survey->dht, &key, on_values_found, reader);
}

static void on_values_found(void *owner, const struct record *const *records, size_t count) {
    struct survey_reader *reader = owner;
    struct offer_survey *survey = reader->survey;
    for (size_t i = 0; i < count; i++)
        report(survey, records[i]);
    assert(survey->keys_read < survey->keys_begun);
    g_clear_pointer(&reader->value_lookup, value_lookup_free);
    read_next_key(reader);
    if (++survey->keys_read < survey->keys)
        return;
    struct offer_survey ended = *survey;
    survey_cancel(survey);
    ended.listener->on_done(ended.owner);
}

struct offer_survey *survey_start(struct env *env, struct dht *dht,
                                  const struct discovery_settings *settings, const struct id *job,
                                  const struct survey_listener *listener, void *owner) {
    struct offer_survey *survey = g_new(struct offer_survey, 1);
    *survey = (struct offer_survey){
        .env = env,
        .dht = dht,
        .listener = listener,
        .owner = owner,
        .one_job = job != NULL,
        .keys = job ? 1 : 1U << shard_level_widest(settings, dht_size_estimate(dht)),
        .jobs_reported = g_tree_new_full(id_order, NULL, g_free, NULL),
    };
    if (job)
        survey->job = *job;
    for (size_t i = 0; i < PARALLEL_LOOKUPS; i++) {
        survey->readers[i].survey = survey;
        read_next_key(&survey->readers[i]);
    }
    return survey;
}
