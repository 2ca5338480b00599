#include "reuse/matching.h"

#include "market/task_graph.h"
#include "tests/files/rig.h"

static struct job *job_of(struct rig *rig, const char *text) {
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    g_autoptr(json_t) json = json_loads(quoted, 0, NULL);
    g_autoptr(GError) error = NULL;
    assert_non_null(json);
    json_object_set_new(json, "folder", json_string(rig->folder));
    if (!json_object_get(json, "command") && !json_object_get(json, "steps"))
        json_object_set_new(json, "command", json_pack("[s]", "true"));
    struct job *job = job_from_json(rig->vocabulary, json, 0, &error);
    assert_string_equal(error ? error->message : "", "");
    return job;
}

/* Keys. */

struct keying {
    const struct job *job;
    bool has_key;
    struct id key;
    struct outcome_note note;
};

static bool key_last_task(void *owner, struct blob_batch *batch, struct package_draft *draft,
                          GError **error) {
    (void)error;
    struct keying *keying = owner;
    struct package package = {.recipe = keying->job->recipe,
                              .sources = (void *)draft->parts.sources->data,
                              .source_count = draft->parts.sources->len};
    tree_read(draft->parts.tree, &package.tree);
    struct task_keys *keys = task_keys_new(&(struct keyed_job){
        &package, &keying->job->terms, .hashes = draft->hashes, .blobs = batch->blobs});
    uint32_t task = package.recipe->task_count - 1;
    keying->has_key =
        task_keys_outline(keys, task, &keying->key) && task_keys_own(keys, &keying->key);
    keying->key = task_keys_finish(keys, task, &keying->key);
    task_keys_free(keys);
    tree_clear(&package.tree);
    return true;
}

static void on_captured(void *owner, const struct captured *captured, const GError *error) {
    (void)captured;
    rig_note(&((struct keying *)owner)->note, error);
}

static struct keying key_of(struct rig *rig, const char *text) {
    struct job *job = job_of(rig, text);
    struct keying keying = {.job = job};
    struct capture_options options = {.editor = {key_last_task, &keying}, .dry = true};
    files_capture(rig->nodes[BUYER].files, job, &options, on_captured, &keying);
    rig_wait(rig, &keying.note.done);
    assert_string_equal(keying.note.message, "");
    job_free(job);
    return keying;
}

#define URL(name, digit)                                                                           \
    "'https://example.org/" name "#sha256=" digit                                                  \
    "000000000000000000000000000000000000000000000000000000000000000'"
#define READER(maker)                                                                              \
    "{'steps': {'a': {'command': 'a', " maker "}, 'b': {'command': 'b', 'input': 'x'}}}"

static void test_a_key_covers_what_a_task_can_see(void **state) {
    static const struct {
        bool same;
        const char *before, *change, *after; /* `after` is NULL for the same job. */
    } cases[] = {
        {false, "{'command': ['a', 'b']}", "", "{'command': ['a', 'b', '']}"},
        {false, "{'command': ['a', 'bc']}", "", "{'command': ['a', 'b', 'c']}"},
        {true, "{'command': ['a', '{}'], 'array': '1-3'}", "",
         "{'command': ['a', '{}'], 'array': '3-3'}"},
        {false, "{'env': ['A=1']}", "", "{'env': ['A=2']}"},
        {false, "{'array': '1-2'}", "", "{'array': '1-3'}"},
        {true, "{'array': '1-2', 'env': ['SOUK_TASK=']}", "",
         "{'array': '1-3', 'env': ['SOUK_TASK=']}"},
        {false, "{}", "", "{'cpus': 2}"},
        {true, "{}", "",
         "{'ram': '1G', 'time_limit': '1h', 'reward': 7, 'name': 'n', 'retries': 9}"},
        {false, "{}", "", "{'require': 'genomes'}"},
        {false, "{}", "", "{'validate': 'true'}"},
        {false, "{}", "", "{'output': 'o'}"},
        {false, "{'stdout': 'o'}", "", "{'stderr': 'o'}"},
        {true, "{}", "", "{'steps': {'any': {'command': ['true']}}}"},

        {true, "{'input': 'd'}", "touch -d 2001-01-01 d d/*; chmod g+w d/*", NULL},
        {false, "{'input': 'd'}", "echo 2 >d/tiny", NULL},
        {false, "{'input': 'd'}", "sed -i s/17/71/ d/packed", NULL},
        {false, "{'input': 'd'}", "sed -i s/17/71/ d/large", NULL},
        {false, "{'input': 'd'}", "chmod +x d/packed", NULL},
        {false, "{'input': 'd'}", "mv d/tiny d/tiny2", NULL},
        {false, "{'input': 'd'}", "mkdir d/empty", NULL},
        {false, "{'input': 'd'}", "ln -sf large d/link", NULL},
        {false, "{'input': 'd/tiny'}", "", "{'stdin': 'd/tiny'}"},
        {false, "{'stdin': 'd/tiny'}", "echo 2 >d/tiny", NULL},
        {true, "{'stdin': 'd/tiny'}", "cp d/tiny copy", "{'stdin': 'copy'}"},
        {false, "{'image': 'd/large'}", "echo >>d/large", NULL},
        /* The last task's file moves from the tree itself into a pack, and then has one alone. */
        {true, "{'stdin': '{}', 'array': '1-3'}", "seq 1040 >1; seq 3000 >2", NULL},
        {true, "{'stdin': '{}', 'array': '1-3'}", "head -c 4096 d/large >1; : >2", NULL},

        {true, "{'input': " URL("f", "1") "}", "", "{'input': " URL("mirror/f", "1") "}"},
        {false, "{'input': " URL("f", "1") "}", "", "{'input': " URL("f", "2") "}"},
        {false, "{'input': " URL("f", "1") "}", "", "{'input': " URL("g", "1") "}"},

        {false, READER("'stdout': 'x'"), "", READER("'stderr': 'x'")},
        {false, READER("'output': 'x'"), "echo >x", READER("'output': 'y'")},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        shell("rm -rf d x; mkdir d; echo 1 | tee d/tiny 1 2 >3; seq 9000 | tee d/packed >d/packed2;"
              "seq 90000 >d/large; ln -s tiny d/link");
        struct keying before = key_of(rig, cases[i].before);
        shell(cases[i].change);
        struct keying after = key_of(rig, cases[i].after ? cases[i].after : cases[i].before);
        assert_true(before.has_key && after.has_key);
        if (id_equal(&before.key, &after.key) != cases[i].same)
            fail_msg("case %zu: %s", i, cases[i].before);
    }
    shell("[ -z \"$(find . -path '*/kept/*' -o -path '*/new/*')\" ]");
}

static void test_a_task_that_reads_the_network_has_no_key(void **state) {
    assert_false(key_of(*state, "{'network': true}").has_key);
    assert_false(key_of(*state, "{'input': 'https://example.org/f'}").has_key);
    assert_false(key_of(*state, "{'stdin': 'https://example.org/f'}").has_key);
    assert_false(key_of(*state, "{'image': 'https://example.org/f'}").has_key);
}

static void test_earlier_terms_must_be_no_weaker(void **state) {
    static const struct {
        bool enough;
        const char *earlier, *wanted;
    } cases[] = {
        {true, "{'award': 'quorum:2'}", "{}"},
        {true, "{'award': 'quorum:3'}", "{'award': 'quorum:2'}"},
        {true, "{}", "{'mac': 3}"},
        {false, "{}", "{'award': 'quorum:2'}"},
        {false, "{'award': 'quorum:2'}", "{'award': 'quorum:3'}"},
        {false, "{'award': 'first:2'}", "{'award': 'quorum:2'}"},
        {false, "{'award': 'all', 'mac': 3}", "{'award': 'first:2'}"},
        {false, "{'mac': 3}", "{'award': 'all', 'mac': 3}"},
        {true, "{'arch': 'aarch64'}", "{}"},
        {true, "{'arch': 'aarch64'}", "{'arch': 'aarch64'}"},
        {false, "{}", "{'arch': 'aarch64'}"},
        {false, "{'arch': 'x86_64'}", "{'arch': 'aarch64'}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct job *earlier = job_of(*state, cases[i].earlier),
                   *wanted = job_of(*state, cases[i].wanted);
        if (terms_vouch_for(&earlier->terms, &wanted->terms) != cases[i].enough)
            fail_msg("case %zu: %s for %s", i, cases[i].earlier, cases[i].wanted);
        job_free(earlier);
        job_free(wanted);
    }
}

/* Matching. A result is known by its `run_us`. */

enum { TASKS_MAX = 8, LOST = 99 };

static bool take(void *owner, uint32_t task, struct result *result) {
    if (result->run_us != LOST)
        ((int *)owner)[task] = (int)result->run_us;
    return result->run_us != LOST;
}

/* Each earlier job has the same tasks. For each it has "RESULT:MADE", or "0:MADE" for no success.
 */
static void assert_matches(struct rig *rig, const char *text, const char *const *earlier,
                           const char *expected) {
    struct job *job = job_of(rig, text);
    struct package package = {.recipe = job->recipe};
    struct keyed_job keyed = {&package, &job->terms, .blobs = &(struct blobs){0}};
    int taken[TASKS_MAX] = {0};
    struct matching *matching = matching_new(&keyed, take, taken);
    for (; *earlier && matching_is_open(matching); earlier++) {
        g_auto(GStrv) tasks = g_strsplit(*earlier, " ", 0);
        struct task_keys *keys = task_keys_new(&keyed);
        struct result results[TASKS_MAX] = {0};
        for (uint32_t i = 0; tasks[i]; i++) {
            char *made;
            results[i].run_us = strtol(tasks[i], &made, 10);
            task_keys_set_made(keys, i, results[i].made = strtol(made + 1, NULL, 10));
        }
        for (uint32_t i = g_strv_length(tasks); i-- > 0;)
            if (results[i].run_us > 0)
                matching_offer(matching, keys, i, &results[i]);
        task_keys_free(keys);
    }
    g_autoptr(GString) found = g_string_new("");
    for (uint32_t i = 0; i < job->terms.task_count; i++)
        g_string_append_printf(found, "%s%d", i > 0 ? " " : "", taken[i]);
    assert_string_equal(found->str, expected);
    matching_free(matching);
    job_free(job);
}

#define JOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void test_a_reader_matches_only_beside_what_it_read(void **state) {
    const char *flow = "{'steps': {'make': {'array': '1-2', 'command': 'm', 'output': 'p{}'},"
                       "'merge': {'command': 'g', 'input': 'p*'},"
                       "'tell': {'command': 't', 'after': 'merge'}}}";
    assert_matches(*state, flow, JOBS("1:1 2:2 3:3 4:4", "5:1 6:2 7:3 8:4"), "1 2 3 4");
    assert_matches(*state, flow, JOBS("1:1 0:0 0:0 0:0", "5:1 6:2 7:3 8:4"), "1 6 7 8");
    assert_matches(*state, flow, JOBS("1:9 0:0 0:0 0:0", "5:1 6:2 7:3 8:4"), "1 6 0 0");
    assert_matches(*state, flow, JOBS("1:2 2:1 0:0 0:0", "5:1 6:2 7:3 8:4"), "1 2 0 0");
    assert_matches(*state, flow, JOBS("1:1 0:2 3:3 4:4"), "1 0 0 0");
    assert_matches(*state, flow, JOBS("1:1 99:2 3:3 4:4", "5:1 6:2 7:3 8:4"), "1 6 3 4");
    assert_matches(*state, flow, JOBS("1:1 99:2 3:3 4:4", "5:8 6:9 7:3 8:4"), "1 6 0 0");
}

static void test_equal_tasks_never_share_a_result(void **state) {
    const char *twins = "{'steps': {'a': {'command': 'draw'}, 'b': {'command': 'draw'}}}";
    assert_matches(*state, twins, JOBS("1:1 0:0", "1:1 0:0"), "1 0");
    assert_matches(*state, twins, JOBS("1:1 0:0", "0:0 2:1"), "1 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_key_covers_what_a_task_can_see),
        RIG_TEST(test_a_task_that_reads_the_network_has_no_key),
        RIG_TEST(test_earlier_terms_must_be_no_weaker),
        RIG_TEST(test_a_reader_matches_only_beside_what_it_read),
        RIG_TEST(test_equal_tasks_never_share_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
