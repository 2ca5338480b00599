/* Files that get their names only once they are whole. */
#include "files/store/draft.h"
#include "tests/files/rig.h"

#include <fcntl.h>
#include <unistd.h>

typedef bool opener(struct file_draft *draft, int folder, const char *name, mode_t mode);

static void write_text(struct file_draft *draft, opener *open_draft, const char *text) {
    assert_true(open_draft(draft, open("out", O_DIRECTORY | O_CLOEXEC), "file", 0644));
    assert_int_equal(write(draft->file, text, strlen(text)), strlen(text));
}

static void close_draft(struct file_draft *draft) {
    draft_clear(draft);
    close(draft->folder);
}

static void test_a_file_appears_whole_or_not_at_all(void **state) {
    (void)state;
    opener *const openers[] = {draft_open, draft_open_named};
    for (size_t i = 0; i < G_N_ELEMENTS(openers); i++) {
        struct file_draft draft;
        shell("rm -rf out; mkdir out; echo -n old >out/file");
        write_text(&draft, openers[i], "dropped");
        close_draft(&draft);
        write_text(&draft, openers[i], "new");
        shell("[ $(cat out/file) = old ]");
        assert_true(draft_publish(&draft));
        close_draft(&draft);
        shell("[ $(cat out/file) = new -a \"$(ls -A out)\" = file ]");
    }
}

static void test_the_next_draft_removes_the_part_of_a_killed_one(void **state) {
    (void)state;
    struct file_draft killed, next;
    shell("mkdir out");
    write_text(&killed, draft_open_named, "half");
    close(killed.file);
    close(killed.folder);
    shell("[ $(cat out/.*.part) = half ]");
    write_text(&next, draft_open_named, "whole");
    assert_true(draft_publish(&next));
    close_draft(&next);
    shell("[ $(cat out/file) = whole -a \"$(ls -A out)\" = file ]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_file_appears_whole_or_not_at_all),
        RIG_TEST(test_the_next_draft_removes_the_part_of_a_killed_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
