/* What the tests that tell a story on a testbed have in common. */
#pragma once

#include "tests/simulation/testbed.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The test's market, which is freed after it. */
static inline struct testbed *story_market(void **state, enum market_mode mode, uint32_t sellers) {
    const char *seed = g_getenv("SOUK_SEED");
    return *state = testbed_new(mode, sellers, seed ? g_ascii_strtoull(seed, NULL, 10) : 1);
}

static inline struct testbed *story_started(void **state, uint32_t sellers) {
    testbed_start(story_market(state, MODE_ADAPTIVE, sellers));
    return *state;
}

/* Fails the test if a guarantee was broken on the way. */
static inline int story_end(void **state) {
    struct testbed *bed = *state;
    bool broken = audit_failure(bed->audit) != NULL;
    if (broken)
        print_error("%s\n", audit_failure(bed->audit));
    testbed_free(bed);
    return broken ? -1 : 0;
}

/* Whether the buyer's status gives a reason to wait that has these words. */
static inline bool story_says(const struct testbed *bed, const struct id *job, const char *words) {
    g_autofree char *reason = testbed_waiting(bed, BUYER, job);
    return reason != NULL && strstr(reason, words) != NULL;
}

#define STORY(test) cmocka_unit_test_teardown(test, story_end)

#define assert_within(bed, limit_us, condition)                                                    \
    (testbed_until(bed, condition, limit_us) ? (void)0 : story_late(#condition, __LINE__))
#define assert_ends(bed, limit_us, node, job, end)                                                 \
    assert_within(bed, limit_us, testbed_progress(bed, node, &(job)).state == (end))
/* Every seat is closed, and spending equals earnings. */
#define assert_comes_to_rest(bed)                                                                  \
    assert_within(bed, HOUR_US, !audit_unfinished_business((bed)->audit))

static inline void story_late(const char *condition, int line) {
    fail_msg("line %d: not in time: %s", line, condition);
}
