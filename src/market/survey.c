#include "market/survey.h"

#include "dht/value_lookup.h"
#include "market/label.h"

#include <glib.h>

enum { SURVEY_LANES = 8 };

/* Each lane reads one key after another, so SURVEY_LANES keys are read at once. */
struct survey_lane {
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
    struct survey_lane lanes[SURVEY_LANES];
};

void survey_cancel(struct offer_survey *survey) {
    for (size_t i = 0; i < SURVEY_LANES; i++)
        value_lookup_free(survey->lanes[i].value_lookup);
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

static void read_next_key(struct survey_lane *lane) {
    struct offer_survey *survey = lane->survey;
    if (survey->keys_begun == survey->keys)
        return;
    struct id key = survey->one_job ? survey->job : shard_label(survey->keys_begun);
    survey->keys_begun++;
    lane->value_lookup = value_lookup_start(survey->dht, &key, on_values_found, lane);
}

static void on_values_found(void *owner, const struct record *const *records, size_t count) {
    struct survey_lane *lane = owner;
    struct offer_survey *survey = lane->survey;
    for (size_t i = 0; i < count; i++)
        report(survey, records[i]);
    g_clear_pointer(&lane->value_lookup, value_lookup_free);
    read_next_key(lane);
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
    for (size_t i = 0; i < SURVEY_LANES; i++) {
        survey->lanes[i].survey = survey;
        read_next_key(&survey->lanes[i]);
    }
    return survey;
}
