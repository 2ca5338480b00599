/* Small blobs outlast a loss of power, which is played by damaging what was never synced. */
#include "tests/files/rig.h"

#include "files/store/batch.h"
#include "files/store/disk.h"
#include "files/store/hash.h"

#include <fcntl.h>
#include <unistd.h>

enum { THREADS = 4, BLOBS_EACH = 20, BLOBS = THREADS * BLOBS_EACH };

static const struct public_key self = {{1}}, other = {{2}};

static struct bytes content_of(unsigned number) {
    static const char text[BLOBS] = "Each blob is another prefix of this text and its padding.";
    return (struct bytes){(const uint8_t *)text, number + 1};
}

static struct blob_key key_of(unsigned number) {
    return (struct blob_key){number % 2 ? self : other, hash_of(content_of(number))};
}

struct writer {
    struct blobs *blobs;
    unsigned first;
};

static void *write_blobs(void *owner) {
    const struct writer *writer = owner;
    bool written = true;
    for (unsigned number = writer->first; number < writer->first + BLOBS_EACH; number++) {
        struct pins pins = {.table = writer->blobs->pins};
        struct blob_batch batch = {
            .blobs = writer->blobs, .buyer = key_of(number).buyer, .pins = &pins};
        written &= batch_add_bytes(&batch, content_of(number), &(struct blob){.size = 0}, NULL) &&
                   batch_commit(&batch, NULL);
        batch_clear(&batch);
        pins_clear(&pins);
    }
    return written ? owner : NULL;
}

static void write_side_by_side(struct blobs *blobs) {
    struct writer writers[THREADS];
    GThread *threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        writers[i] = (struct writer){blobs, i * BLOBS_EACH};
        threads[i] = g_thread_new("writer", write_blobs, &writers[i]);
    }
    for (unsigned i = 0; i < THREADS; i++)
        assert_non_null(g_thread_join(threads[i]));
}

static int folder_of(const struct blobs *blobs, unsigned number) {
    return number % 2 ? blobs->kept : blobs->results;
}

static void damage(const struct blobs *blobs, unsigned number) {
    char name[BLOB_NAME_SIZE];
    struct blob_key key = key_of(number);
    CLOSING int file = openat(folder_of(blobs, number), blob_name(&key, name), O_WRONLY);
    if (number % 3 == 0)
        assert_int_equal(unlinkat(folder_of(blobs, number), name, 0), 0);
    else if (number % 3 == 1)
        assert_int_equal(ftruncate(file, 0), 0);
    else
        assert_int_equal(write(file, "?", 1), 1);
}

static void test_lost_and_damaged_files_are_restored(void **state) {
    (void)state;
    struct blobs blobs;
    assert_true(blobs_init(&blobs, "store", &self, NULL));
    write_side_by_side(&blobs);
    for (unsigned number = 0; number < BLOBS; number++)
        damage(&blobs, number);
    g_autoptr(GPtrArray) logs = disk_list(blobs.logs);
    CLOSING int log = openat(blobs.logs, logs->pdata[0], O_WRONLY | O_APPEND);
    assert_true(disk_write(log, (struct bytes){(const uint8_t[100]){0}, 100}));
    blobs_close(&blobs);

    assert_true(blobs_init(&blobs, "store", &self, NULL));
    for (unsigned number = 0; number < BLOBS; number++) {
        struct blob_key key = key_of(number);
        assert_int_equal(blobs_find(&blobs, &key, &(uint64_t){0}), folder_of(&blobs, number));
        g_autoptr(GBytes) content = blobs_map(&blobs, &key, NULL);
        assert_true(bytes_equal(bytes_of(content), content_of(number)));
    }
    g_autoptr(GPtrArray) kept = disk_list(blobs.kept);
    assert_int_equal(kept->len, BLOBS / 2);
    blobs_close(&blobs);
}

static bool count_blob(void *count, const struct logged_blob *blob) {
    (void)blob;
    ++*(unsigned *)count;
    return true;
}

static void add(struct blob_log *log, unsigned number) {
    assert_true(blob_log_enter(log, &(struct logged_blob){key_of(number), 0, content_of(number)}));
    blob_log_leave(log);
}

static void wait_until_empty(int folder) {
    for (;; g_usleep(1000)) {
        g_autoptr(GPtrArray) names = disk_list(folder);
        if (names->len == 0)
            return;
    }
}

/* It is on a file system in memory, which takes no time to sync. */
static void test_a_log_is_deleted_when_it_is_full_or_old(void **state) {
    (void)state;
    char path[] = "/dev/shm/souk-test-XXXXXX";
    CLOSING int folder = open(g_mkdtemp(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    unsigned restored = 0;
    struct blob_log *log =
        blob_log_open(folder, (struct blob_log_limits){100, DAY_US}, count_blob, &restored);
    add(log, 0);
    struct logged_blob last = {key_of(1), 0, content_of(1)};
    assert_true(blob_log_enter(log, &last));
    assert_false(blob_log_enter(log, &last));
    blob_log_leave(log);
    wait_until_empty(folder);
    add(log, 2);
    blob_log_close(log);

    log =
        blob_log_open(folder, (struct blob_log_limits){100, MILLISECOND_US}, count_blob, &restored);
    assert_int_equal(restored, 1);
    wait_until_empty(folder);
    blob_log_close(log);
    assert_int_equal(rmdir(path), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_lost_and_damaged_files_are_restored),
        cmocka_unit_test(test_a_log_is_deleted_when_it_is_full_or_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
