/* Checkpoints in the store: what a keeper takes, and what the next run finds. */
#include "tests/files/rig.h"

#include "files/package/checkpoint_scan.h"
#include "files/store/disk.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct outcome_note resume(struct rig *rig, int node, const struct call *call) {
    static uint32_t runs;
    struct outcome_note note = {0};
    struct run_request request = {
        .call = call, .run = ++runs, .keeper = LINK_TO(BUYER), .checkpoint = 1};
    struct task_files *files = task_files_fetch(rig->nodes[node].files, &request, rig_note, &note);
    rig_wait(rig, &note.done);
    shell("rm -rf next; mkdir next");
    CLOSING int folder = open("next", O_RDONLY | O_CLOEXEC);
    assert_true(note.failed || task_files_lay_out(files, folder, -1, -1, NULL));
    task_files_free(files);
    return note;
}

static void keep(struct rig *rig, const struct call *call, const char *script) {
    struct result result = rig_run(rig, SELLER, call, 0, script);
    assert_true(result.has_checkpoint);
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    rig_show(rig, 0, &result);
}

static void test_the_next_run_finds_the_folder_as_it_was_left(void **state) {
    static const struct {
        const char *checkpoint, *script;
    } cases[] = {
        {"'in', 'new'", "rm in/a; echo x >in/b; mkdir -p new/empty; ln -s ../in/b new/link"},
        {"'in'", "rm -r in/d; echo x >in/d; rm in/a; mkdir in/a"},
        {"'.'", "rm -r in; seq 90000 >big; seq 30000 | split -l 20; install -m 700 big run"},
        {"'*'", "rm -r in/d; echo x >in/d; echo y >>in/b; touch new"},
        {"'in/[ab]', 'absent'", "rm in/a"},
    };
    struct rig *rig = *state;
    shell("mkdir -p in/d; echo a >in/a; echo b >in/b; echo c >in/d/c");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *json =
            g_strdup_printf("{'input': ['in'], 'checkpoint': [%s]}", cases[i].checkpoint);
        g_autofree char *script = g_strconcat(cases[i].script, "; exit 1", NULL);
        const struct call *call = rig_submit(rig, json);
        keep(rig, call, script);
        assert_string_equal(resume(rig, RIVAL, call).message, "");
        shell("diff -r --no-dereference work next; [ ! -e next/run ] || [ -x next/run ]");
    }
}

static void test_a_false_checkpoint_is_rejected(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{'checkpoint': ['a']}");
    struct result good = rig_run(rig, SELLER, call, 0, "seq 9000 >a; exit 1");
    struct result none = rig_run(rig, SELLER, call, 0, "exit 1");
    struct result bad[] = {
        good, good, good, none,
        rig_run(rig, SELLER, rig_submit(rig, "{'checkpoint': ['b']}"), 0, "touch b; exit 1")};
    bad[0].has_checkpoint = false;
    bad[1].code = 0;
    bad[2].file_bytes--;
    bad[3].has_checkpoint = true;
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &bad[i], NULL), COLLECT_REJECTED);

    struct id with, without;
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &good, &with), COLLECTED);
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &none, &without), COLLECTED);
    assert_memory_equal(&with, &without, sizeof with);
}

static void test_a_run_does_not_start_without_its_checkpoint(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{'checkpoint': ['a']}");
    assert_contains(resume(rig, RIVAL, call).message, "its checkpoint: ");
    keep(rig, call, "seq 9000 >a; exit 1");
    rig->nodes[BUYER].unseated[RIVAL] = true;
    assert_contains(resume(rig, RIVAL, call).message, "its checkpoint: ");
    rig->nodes[BUYER].unseated[RIVAL] = false;
    assert_contains(resume(rig, RIVAL, rig_submit(rig, "{'checkpoint': ['b']}")).message,
                    "was not declared");
}

static void test_a_seller_fetches_only_what_its_older_version_lacks(void **state) {
    struct rig *rig = *state;
    rig_write_noise(rig, "noise", 8 << 20);
    const struct call *call = rig_submit(rig, "{'checkpoint': ['a']}");
    keep(rig, call, "cp ../noise a; exit 1");
    assert_false(resume(rig, RIVAL, call).failed);
    uint64_t before = rig_counters(rig, RIVAL).bytes_received;
    keep(rig, call, "cp ../noise a; echo x | dd of=a conv=notrunc; echo y >>a; exit 1");
    assert_false(resume(rig, RIVAL, call).failed);
    shell("cmp work/a next/a");
    assert_in_range(rig_counters(rig, RIVAL).bytes_received - before, 1, 2 << 20);
}

static void test_a_file_that_may_be_written_is_an_obstacle(void **state) {
    (void)state;
    shell("mkdir -p work/d; echo x >work/d/a; ln -s d/a work/latest; mkfifo work/d/pipe");
    struct gathered_task task = {.task = &(struct task){.checkpoints = (char *[]){"d", NULL}}};
    struct gathered_task linked = {.task =
                                       &(struct task){.checkpoints = (char *[]){"latest", NULL}}};
    CLOSING int work = open("work", O_RDONLY | O_CLOEXEC);
    CLOSING int reader = open("work/d/a", O_RDONLY | O_CLOEXEC);
    CLOSING int writer = open("work/d/a", O_RDWR | O_CLOEXEC);
    void *mapping = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, writer, 0);
    assert_true(reader >= 0 && mapping != MAP_FAILED);
    assert_string_equal(checkpoint_scan(&linked, work, true).obstacle,
                        "'latest' stays open for writing");
    disk_close(&writer);
    assert_string_equal(checkpoint_scan(&task, work, true).obstacle,
                        "'d/a' stays open for writing");
    munmap(mapping, 1);
    assert_string_equal(checkpoint_scan(&task, work, true).obstacle, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_the_next_run_finds_the_folder_as_it_was_left),
        RIG_TEST(test_a_false_checkpoint_is_rejected),
        RIG_TEST(test_a_run_does_not_start_without_its_checkpoint),
        RIG_TEST(test_a_seller_fetches_only_what_its_older_version_lacks),
        RIG_TEST(test_a_file_that_may_be_written_is_an_obstacle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
