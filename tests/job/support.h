/* What the tests of job descriptions share: a scratch folder, and JSON written with ` for ". */
#pragma once

#include "job/job.h"
#include "job/job_file.h"
#include "job/ontology/ontology.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define NOW_WALL_US (INT64_C(1900000000) * SECOND_US) /* 2030-03-17T17:46:40Z */

/* For cmocka_run_group_tests: loads the vocabulary as the state, and works in an empty folder. */
int enter_scratch(void **state);
int leave_scratch(void **state);

void write_file(const char *path, const char *text, int mode);
json_t *parse(const char *text);

/* Fails, naming `label`, unless `error` is set and its message holds `part`. Frees `error`. */
void assert_refused(const char *label, GError *error, const char *part);
/* Fails unless `actual` has every key of the object `expected`, at any depth. Lists are exact. */
void assert_holds(const char *label, const json_t *actual, const char *expected);

/* The preview of a job, whose folder is the current one unless it names another. Takes `json`. */
json_t *preview_of(const struct vocabulary *vocabulary, json_t *json, GError **error);

/* A job's text, and what its preview holds or else what its error says. */
struct example {
    const char *text, *expected;
};
/* `load` turns a text into job JSON. An expectation that starts with '{' is of a preview. */
void check_examples(const struct vocabulary *vocabulary, const struct example *examples,
                    size_t count, json_t *(*load)(const char *text, GError **error));
json_t *load_inline(const char *text, GError **error);
