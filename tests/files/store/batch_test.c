/* New blobs that are written side by side, and read before they are durable. */
#include "tests/files/rig.h"

#include "files/parts.h"
#include "files/store/batch.h"
#include "files/store/disk.h"
#include "files/store/hash.h"

#include <fcntl.h>

static struct blob_batch batch_of(struct rig *rig, struct pins *pins) {
    struct blobs *blobs = &rig->nodes[BUYER].files->blobs;
    *pins = (struct pins){.table = blobs->pins};
    return (struct blob_batch){.blobs = blobs, .buyer = blobs->self, .pins = pins};
}

static bool can_read(const struct blob_batch *batch, const struct blob *blob) {
    g_autoptr(GBytes) content =
        blobs_map(batch->blobs, &(struct blob_key){batch->buyer, blob->id}, NULL);
    struct id found = content ? hash_of(bytes_of(content)) : (struct id){0};
    return id_equal(&found, &blob->id);
}

static void test_an_exposed_blob_is_readable_while_any_batch_has_it(void **state) {
    struct pins pins[2];
    struct blob_batch batches[] = {batch_of(*state, &pins[0]), batch_of(*state, &pins[1])};
    struct blob blob;
    for (size_t i = 0; i < G_N_ELEMENTS(batches); i++)
        assert_true(
            batch_add_bytes(&batches[i], (struct bytes){(uint8_t *)"same", 4}, &blob, NULL));
    assert_false(can_read(&batches[0], &blob));
    batch_expose(&batches[0]);
    batch_expose(&batches[1]);
    for (size_t i = 0; i < G_N_ELEMENTS(batches); i++) {
        assert_true(can_read(&batches[i], &blob));
        batch_clear(&batches[i]);
        pins_clear(&pins[i]);
    }
    assert_false(can_read(&batches[0], &blob));
}

static void test_a_failure_on_another_thread_is_reported(void **state) {
    enum { FILES = 20, SIZE = 1000, SHORT_ONE = 7 };
    struct pins pins;
    struct blob_batch batch = batch_of(*state, &pins);
    struct blob blobs[FILES];
    rig_write_noise(*state, "input", SIZE);
    CLOSING int file = open("input", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < FILES; i++)
        batch_start_file(&batch, file, i == SHORT_ONE ? SIZE + 1 : SIZE - i, "input", &blobs[i]);
    g_autoptr(GError) error = NULL;
    assert_false(batch_wait(&batch, &error));
    assert_contains(error->message, "'input' shrank");
    batch_clear(&batch);
    pins_clear(&pins);
    g_autoptr(GPtrArray) left = disk_list(batch.blobs->staging);
    assert_int_equal(left->len, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_an_exposed_blob_is_readable_while_any_batch_has_it),
        RIG_TEST(test_a_failure_on_another_thread_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
