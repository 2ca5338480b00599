#include "daemon/activity.h"

#include "tests/home/scratch.h"

#include <unistd.h>
#include <utime.h>

static void make_root(const char *root) {
    for (const char *const *name = (const char *[]){"proc", "dev/pts", NULL}; *name; name++) {
        g_autofree char *path = g_build_filename(root, *name, NULL);
        assert_int_equal(g_mkdir_with_parents(path, 0700), 0);
    }
    assert_true(home_write(root, "dev/pts/3", "", NULL));
}

/* Samples are 100 s apart, so that this test's own processor time hardly counts. */
static bool sample(struct activity *activity, const char *root, long user_s, long nice_s,
                   time_t typed_s) {
    long tick = sysconf(_SC_CLK_TCK);
    g_autofree char *stat = g_strdup_printf("cpu  %ld %ld 0 0\n", user_s * tick, nice_s * tick);
    g_autofree char *terminal = g_build_filename(root, "dev/pts/3", NULL);
    assert_true(home_write(root, "proc/stat", stat, NULL));
    assert_int_equal(utime(terminal, &(struct utimbuf){.actime = typed_s}), 0);
    return activity_sample(activity, root, activity->sampled_us + 100L * G_USEC_PER_SEC);
}

static void test_typing_and_lasting_load_count_but_runs_do_not(void **state) {
    static const struct {
        const char *name;
        long user_s, nice_s;
        time_t typed_s;
        bool active;
    } timeline[] = {
        {"first look", 1000, 0, 50, false},        {"runs use every core", 1010, 800, 50, false},
        {"a burst", 1110, 800, 50, false},         {"quiet again", 1110, 800, 50, false},
        {"load starts", 1210, 800, 50, false},     {"load lasts", 1310, 800, 50, true},
        {"a key is pressed", 1310, 800, 60, true}, {"the owner has left", 1310, 800, 60, false},
    };
    struct activity activity = {0};
    make_root(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(timeline); i++)
        if (sample(&activity, *state, timeline[i].user_s, timeline[i].nice_s,
                   timeline[i].typed_s) != timeline[i].active)
            fail_msg("%s: expected %s", timeline[i].name, timeline[i].active ? "activity" : "none");
    assert_int_equal(activity_quiet_us(&activity, 70L * G_USEC_PER_SEC), 10L * G_USEC_PER_SEC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(test_typing_and_lasting_load_count_but_runs_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
