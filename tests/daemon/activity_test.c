#include "daemon/activity.h"

#include "tests/home/scratch.h"

#include <unistd.h>
#include <utime.h>

/* Above any real process's id. The run is a child of this process, and holds terminal 4. */
#define OWNER "9000001"
#define RUN "9000002"

struct moment {
    const char *name;
    long owner_s, run_s; /* Processor time so far, none of it niced. */
    time_t typed_s, run_typed_s;
    bool active;
};

static void make_root(const char *root) {
    g_autofree char *self = g_strdup_printf("proc/%d", getpid());
    for (const char *const *name = (const char *[]){self, "proc/" OWNER, "proc/" RUN "/fd",
                                                    "proc/" RUN "/fdinfo", "dev/pts", NULL};
         *name; name++) {
        g_autofree char *path = g_build_filename(root, *name, NULL);
        assert_int_equal(g_mkdir_with_parents(path, 0700), 0);
    }
    g_autofree char *master = g_build_filename(root, "proc/" RUN "/fd/7", NULL);
    assert_true(home_write(root, "dev/ptmx", "", NULL));
    assert_int_equal(symlink("../../../dev/ptmx", master), 0);
    assert_true(home_write(root, "proc/" RUN "/fdinfo/7", "pos:\t0\ntty-index:\t4\n", NULL));
}

static void put_process(const char *root, const char *pid, pid_t parent, long ticks) {
    g_autofree char *name = g_strdup_printf("proc/%s/stat", pid);
    g_autofree char *text = g_strdup_printf("%s (a) b) R %d 0 0 0 0 0 0 0 0 0 %ld 0 %ld 0 20 0 1\n",
                                            pid, parent, ticks / 2, ticks / 2);
    assert_true(home_write(root, name, text, NULL));
}

static void put_terminal(const char *root, const char *name, time_t typed_s) {
    g_autofree char *path = g_build_filename(root, name, NULL);
    assert_true(home_write(root, name, "", NULL));
    assert_int_equal(utime(path, &(struct utimbuf){.actime = typed_s}), 0);
}

/* Samples are 100 s apart. */
static bool sample(struct activity *activity, const char *root, const struct moment *moment) {
    long tick = sysconf(_SC_CLK_TCK);
    g_autofree char *self = g_strdup_printf("%d", getpid());
    g_autofree char *stat =
        g_strdup_printf("cpu  %ld 0 0 0\n", (moment->owner_s + moment->run_s) * tick);
    assert_true(home_write(root, "proc/stat", stat, NULL));
    put_process(root, self, 1, 0);
    put_process(root, OWNER, 1, moment->owner_s * tick);
    put_process(root, RUN, getpid(), moment->run_s * tick);
    put_terminal(root, "dev/pts/3", moment->typed_s);
    put_terminal(root, "dev/pts/4", moment->run_typed_s);
    return activity_sample(activity, root, activity->sampled_us + 100L * G_USEC_PER_SEC);
}

static void test_typing_and_lasting_load_count_but_runs_do_not(void **state) {
    static const struct moment timeline[] = {
        {"first look", 1000, 0, 50, 0, false},
        {"a run takes a core", 1000, 100, 50, 0, false},
        {"it goes on", 1010, 200, 50, 0, false},
        {"and on, and uses a terminal", 1020, 300, 50, 55, false},
        {"a burst", 1120, 400, 50, 55, false},
        {"quiet again", 1120, 400, 50, 55, false},
        {"load starts", 1220, 400, 50, 55, false},
        {"it is the owner's", 1320, 400, 50, 55, false},
        {"and lasts", 1420, 400, 50, 55, true},
        {"a key is pressed", 1420, 400, 60, 65, true},
        {"the owner has left", 1420, 400, 60, 69, false},
    };
    struct activity activity = {0};
    make_root(*state);
    for (size_t i = 0; i < G_N_ELEMENTS(timeline); i++)
        if (sample(&activity, *state, &timeline[i]) != timeline[i].active)
            fail_msg("%s: expected %s", timeline[i].name, timeline[i].active ? "activity" : "none");
    assert_int_equal(activity_quiet_us(&activity, 70L * G_USEC_PER_SEC), 10L * G_USEC_PER_SEC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(test_typing_and_lasting_load_count_but_runs_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
