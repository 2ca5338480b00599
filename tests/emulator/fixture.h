/* What the emulator's tests share. JSON is written with single quotes, to stay readable in C. */
#pragma once

#include "emulator/model/estimate.h"
#include "emulator/model/replication.h"
#include "emulator/schedulers.h"
#include "util/json_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define assert_near(actual, expected, margin)                                                      \
    do {                                                                                           \
        double value_ = (actual);                                                                  \
        if (!(fabs(value_ - (expected)) <= (margin)))                                              \
            fail_msg("%s is %.9g, not within %g of %.9g", #actual, value_, (double)(margin),       \
                     (double)(expected));                                                          \
    } while (0)

static inline json_t *json_of(const char *text) {
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_error_t fault;
    json_t *json = json_loads(quoted, 0, &fault);
    if (!json)
        fail_msg("%s in %s", fault.text, quoted);
    return json;
}

static inline struct scenario *scenario_of(const char *text) {
    g_autoptr(json_t) json = json_of(text);
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = scenario_read(json, schedulers, &error);
    if (!scenario)
        fail_msg("%s", error->message);
    return scenario;
}

static inline void assert_refused(const char *text, const char *words) {
    g_autoptr(json_t) json = json_of(text);
    g_autoptr(GError) error = NULL;
    assert_null(scenario_read(json, schedulers, &error));
    if (!strstr(error->message, words))
        fail_msg("\"%s\" is not in \"%s\"", words, error->message);
}

/* What replication_run returns. */
static inline json_t *outcome_from(const char *text, uint64_t seed) {
    struct scenario *scenario = scenario_of(text);
    struct replication *replication = replication_new(scenario, seed);
    json_t *outcome = replication_run(replication, NULL);
    assert_non_null(outcome);
    replication_free(replication);
    scenario_free(scenario);
    return outcome;
}

/* By a path such as "times/queue_s/mean"; NAN for no value. */
static inline double figure_at(const json_t *json, const char *path) {
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    for (char **step = steps; *step; step++)
        json = json_object_get(json, *step);
    return figure_of(json);
}

/* The same with seed 1, for a scenario with blanks to fill in. */
G_GNUC_PRINTF(1, 2) static inline json_t *outcome_with(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return outcome_from(text, 1);
}
