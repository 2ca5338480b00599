/* What the core is told of tasks' inputs and of the cache, and the limits of prefetching. */
#include "files/task_files.h"
#include "tests/files/rig.h"

enum { MIB = 1 << 20, TASKS = 3 };

struct found_keys {
    bool done, any;
    input_key keys[TASKS];
};

static void on_found(void *owner, ticket number, const input_key *keys) {
    (void)number;
    struct found_keys *found = owner;
    *found = (struct found_keys){.done = true, .any = keys != NULL};
    if (keys)
        memcpy(found->keys, keys, sizeof found->keys);
}

static struct found_keys find(struct rig *rig, const struct call *call) {
    struct found_keys found = {0};
    files_find_main_inputs(rig->nodes[BUYER].files, 1, call, on_found, &found);
    rig_wait(rig, &found.done);
    return found;
}

static void test_tasks_share_a_key_if_their_largest_own_input_is_the_same(void **state) {
    struct rig *rig = *state;
    shell("head -c 3M /dev/urandom >all; mkdir d1 d2 d3; for n in 1 2 3; do "
          "head -c 1M /dev/urandom >big$n; head -c 200K /dev/urandom >small$n; echo $n >tiny$n;"
          "head -c 2M /dev/urandom | (cd d$n; split -b 20K); done; cp big1 big3;"
          "printf 'files\\nall small1\\nsmall2 all\\nall small2\\n' >rows.csv");
    static const struct {
        const char *job;
        const char *groups; /* A letter for each task's key, or '-' for none. NULL for no keys. */
    } cases[] = {
        {"{'input': ['all'], 'array': '1-3'}", NULL},
        {"{'input': ['all', 'tiny{}'], 'array': '1-3'}", "---"},
        {"{'input': ['all', 'small{}'], 'array': '1-3'}", "abc"},
        {"{'input': ['small{}', 'big{}'], 'array': '1-3'}", "aba"},
        {"{'input': ['small{}'], 'stdin': 'big{}', 'array': '1-3'}", "aba"},
        {"{'input': ['big{}', 'd{}'], 'array': '1-3'}", "abc"},
        {"{'input': ['{files...}'], 'each': 'rows.csv'}", "abb"},
        {"{'input': ['big{}', 'https://example.org/{}.bin'], 'array': '1-3'}", "abc"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct found_keys found = find(rig, rig_submit(rig, cases[i].job));
        char groups[TASKS + 1] = "", letter = 'a';
        for (int task = 0; found.any && task < TASKS; task++) {
            int same = 0;
            while (found.keys[same] != found.keys[task])
                same++;
            if (found.keys[task] == INPUT_KEY_NONE)
                groups[task] = '-';
            else
                groups[task] = (char)(same < task ? groups[same] : letter++);
        }
        if (g_strcmp0(found.any ? groups : NULL, cases[i].groups) != 0)
            fail_msg("%s: got '%s'", cases[i].job, groups);
    }
}

static const struct call *submit_own_files(struct rig *rig) {
    shell("for name in all own1 own2 own3; do head -c 1M /dev/urandom >$name; done");
    return rig_submit(rig, "{'input': ['all', 'own{}'], 'array': '1-3'}");
}

static void test_the_cache_is_listed_by_the_same_keys_for_one_buyer(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_own_files(rig);
    assert_false(rig_fetch(rig, SELLER, BUYER, call, 1).failed);
    rig_restart(rig, SELLER);
    struct files *files = rig->nodes[SELLER].files;
    uint8_t keys[4 * sizeof(input_key)];
    assert_int_equal(files_list_cached(files, &call->buyer, keys, sizeof keys), sizeof keys / 2);
    input_key own = find(rig, call).keys[1];
    assert_true(input_key_read(keys) == own || input_key_read(keys + sizeof own) == own);
    assert_int_equal(files_list_cached(files, &call->buyer, keys, sizeof own), sizeof own);
    assert_int_equal(files_list_cached(files, &rig->nodes[RIVAL].key, keys, sizeof keys), 0);
}

static bool prefetches(struct rig *rig, const struct call *call, uint64_t cache_bytes,
                       uint64_t bytes_max) {
    struct node *seller = &rig->nodes[SELLER];
    seller->settings.cache_bytes = cache_bytes;
    files_configure(seller->files, &seller->settings);
    struct outcome_note note = {0};
    struct run_request request = {.call = call, .task = 1, .run = 2, .keeper = LINK_TO(BUYER)};
    struct task_files *next =
        task_files_prefetch(seller->files, &request, bytes_max, rig_note, &note);
    rig_wait(rig, &note.done);
    task_files_free(next);
    assert_int_equal(rig_counters(rig, SELLER).cache_bytes, (note.failed ? 2 : 3) * MIB);
    return !note.failed;
}

static void test_a_prefetch_stays_within_the_cache_and_its_share_of_the_disk(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_own_files(rig);
    struct outcome_note note;
    struct task_files *running = rig_start_fetch(rig, SELLER, BUYER, call, 0, &note);
    rig_wait(rig, &note.done);
    assert_false(prefetches(rig, call, 3 * MIB - 1, MIB));
    assert_false(prefetches(rig, call, 3 * MIB, MIB - 1));
    assert_true(prefetches(rig, call, 3 * MIB, MIB));
    task_files_free(running);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_tasks_share_a_key_if_their_largest_own_input_is_the_same),
        RIG_TEST(test_the_cache_is_listed_by_the_same_keys_for_one_buyer),
        RIG_TEST(test_a_prefetch_stays_within_the_cache_and_its_share_of_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
