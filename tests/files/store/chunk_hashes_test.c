/* Checking chunks, and remembering their hashes. */
#include "files/parts.h"
#include "files/store/batch.h"
#include "files/store/chunk_hashes.h"
#include "files/store/disk.h"
#include "files/store/hash.h"
#include "files/store/hash_lists.h"
#include "tests/files/rig.h"

#include <fcntl.h>
#include <unistd.h>

static struct bytes chunk_of(const uint8_t *content, uint64_t size, uint32_t chunk) {
    return (struct bytes){content + chunk_offset(size, chunk), chunk_size(size, chunk)};
}

static void test_each_chunk_is_checked_by_itself(void **state) {
    struct rig *rig = *state;
    enum { STRIDE = CHUNK_BYTES_MIN, ODD_PIECE = 50001 };
    static const size_t sizes[] = {0, 1, STRIDE, STRIDE + 1, 3 * STRIDE - 1, 3 * STRIDE};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        size_t size = sizes[i];
        g_autofree uint8_t *content = g_malloc(size + 1);
        for (size_t at = 0; at < size; at++)
            content[at] = g_rand_int(rig->random);
        g_autoptr(chunk_hasher) hasher = chunk_hasher_new(size);
        for (size_t at = 0; at < size; at += ODD_PIECE)
            chunk_hasher_add(hasher, (struct bytes){content + at, MIN(size - at, ODD_PIECE)});
        struct blob blob;
        g_autoptr(GBytes) list = chunk_hasher_finish(hasher, &blob);
        struct id whole = hash_of((struct bytes){content, size});
        assert_true(id_equal(&blob.id, &whole));

        struct bytes hashes = bytes_of(list);
        for (uint32_t chunk = 0; chunk < chunk_count(size); chunk++) {
            struct bytes piece = chunk_of(content, size, chunk);
            assert_true(chunk_matches(&blob, hashes, chunk, piece));
            assert_false(chunk_matches(&blob, hashes, chunk_count(size), piece));
            assert_false(
                chunk_matches(&blob, (struct bytes){hashes.data, hashes.size + 1}, chunk, piece));
            content[chunk_offset(size, chunk)] = size == 0 ? 0 : ~*piece.data;
            assert_true(size == 0 || !chunk_matches(&blob, hashes, chunk, piece));
        }
    }
}

static struct blobs *store_of(struct rig *rig) {
    return &rig->nodes[BUYER].files->blobs;
}

static struct blob_key store_zeros(struct rig *rig, size_t size) {
    struct blobs *blobs = store_of(rig);
    struct pins pins = {.table = blobs->pins};
    struct blob_batch batch = {.blobs = blobs, .buyer = blobs->self, .pins = &pins};
    g_autofree uint8_t *zeros = g_malloc0(size);
    struct blob blob;
    assert_true(batch_add_bytes(&batch, (struct bytes){zeros, size}, &blob, NULL));
    assert_true(batch_commit(&batch, NULL));
    batch_clear(&batch);
    pins_clear(&pins);
    return (struct blob_key){blobs->self, blob.id};
}

static void set_first_byte(int folder, const struct blob_key *key, char byte) {
    char name[BLOB_NAME_SIZE];
    CLOSING int file = openat(folder, blob_name(key, name), O_WRONLY);
    assert_int_equal(write(file, &byte, 1), 1);
}

/* NULL if the store has none to give. */
static GBytes *hashes_after_restart(struct rig *rig, const struct blob_key *key, uint64_t size) {
    rig_restart(rig, BUYER);
    return blobs_hashes(store_of(rig), key, size, NULL);
}

static void test_a_forgotten_list_is_computed_only_from_a_sound_file(void **state) {
    struct rig *rig = *state;
    enum { SIZE = 200000 };
    struct blob_key key = store_zeros(rig, SIZE);
    set_first_byte(store_of(rig)->kept, &key, 1);
    g_autoptr(GBytes) remembered = blobs_hashes(store_of(rig), &key, SIZE, NULL);
    assert_non_null(remembered);
    assert_null(hashes_after_restart(rig, &key, SIZE));

    set_first_byte(store_of(rig)->kept, &key, 0);
    g_autoptr(GBytes) computed = hashes_after_restart(rig, &key, SIZE);
    assert_true(g_bytes_equal(computed, remembered));
    assert_null(blobs_hashes(store_of(rig), &key, BLOB_BYTES_MAX, NULL));
}

static void test_a_large_blob_has_its_list_on_disk_until_it_is_deleted(void **state) {
    struct rig *rig = *state;
    enum { SIZE = HASH_LISTS_SAVED_BLOB_BYTES_MIN };
    struct blob_key key = store_zeros(rig, SIZE);
    g_autoptr(GBytes) first = blobs_hashes(store_of(rig), &key, SIZE, NULL);
    set_first_byte(store_of(rig)->kept, &key, 1); /* Reading it would now fail. */
    g_autoptr(GBytes) loaded = hashes_after_restart(rig, &key, SIZE);
    assert_true(loaded && g_bytes_equal(loaded, first));

    set_first_byte(store_of(rig)->kept, &key, 0);
    set_first_byte(store_of(rig)->hashes, &key, (char)~*bytes_of(first).data);
    g_autoptr(GBytes) computed = hashes_after_restart(rig, &key, SIZE);
    assert_true(computed && g_bytes_equal(computed, first));

    assert_true(blobs_drop(store_of(rig), &key, store_of(rig)->kept, INT64_MAX));
    g_autoptr(GPtrArray) left = disk_list(store_of(rig)->hashes);
    assert_int_equal(left->len, 0);
}

static void test_the_list_used_longest_ago_leaves_memory_first(void **state) {
    (void)state;
    enum { SIZE = HASH_LISTS_MEMORY_BYTES / 5 * 2 };
    struct hash_lists *lists = hash_lists_new(-1);
    g_autoptr(GBytes) hashes = g_bytes_new_take(g_malloc0(SIZE), SIZE);
    const struct blob_key keys[] = {{.id.bytes = {0}}, {.id.bytes = {1}}, {.id.bytes = {2}}};
    hash_lists_put(lists, &keys[0], hashes);
    hash_lists_put(lists, &keys[1], hashes);
    g_bytes_unref(hash_lists_get(lists, &keys[0]));
    hash_lists_put(lists, &keys[2], hashes);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autoptr(GBytes) found = hash_lists_get(lists, &keys[i]);
        assert_int_equal(found != NULL, i != 1);
    }
    hash_lists_free(lists);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_each_chunk_is_checked_by_itself),
        RIG_TEST(test_a_forgotten_list_is_computed_only_from_a_sound_file),
        RIG_TEST(test_a_large_blob_has_its_list_on_disk_until_it_is_deleted),
        cmocka_unit_test(test_the_list_used_longest_ago_leaves_memory_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
