#include "swarm/chunk_set.h"

#include "market/blob.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void test_chunks_cover_a_blob_exactly(void **state) {
    (void)state;
    const uint64_t sizes[] = {0, 1, 65536, 65537, 32 << 20, (32 << 20) + 1, BLOB_BYTES_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        uint32_t last = chunk_count(sizes[i]) - 1;
        assert_int_equal(chunk_offset(sizes[i], last) + chunk_size(sizes[i], last), sizes[i]);
        assert_in_range(chunk_size(sizes[i], last), sizes[i] > 0, CHUNK_BYTES_MAX);
    }
}

static void test_a_set_survives_being_written_in_pages(void **state) {
    (void)state;
    enum { CAPACITY_MAX = 400 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 300; round++) {
        int capacity = g_rand_int_range(random, 1, CAPACITY_MAX);
        struct chunk_set set = chunk_set_empty(capacity), copy = chunk_set_empty(capacity);
        bool expected[2 * CAPACITY_MAX] = {0};
        for (int step = g_rand_int_range(random, 0, 40); step > 0; step--) {
            int first = g_rand_int_range(random, 0, capacity);
            int count = g_rand_int_range(random, 0, round % 2 ? 4 : 150);
            chunk_set_add_run(&set, first, count);
            memset(expected + first, true, count);
            chunk_set_remove(&set, first / 2);
            expected[first / 2] = false;
        }
        uint8_t page[16];
        for (uint32_t next = 0; next < set.capacity;)
            chunk_set_read(&copy, chunk_set_write(&set, &next, page, sizeof page));
        uint32_t count = 0;
        for (int chunk = 0; chunk < capacity; count += expected[chunk++])
            assert_int_equal(chunk_set_has(&copy, chunk), expected[chunk]);
        assert_true(set.count == count && copy.count == count);
        chunk_set_clear(&set);
        chunk_set_clear(&copy);
    }
}

static void test_runs_that_overflow_or_go_back_add_nothing_more(void **state) {
    (void)state;
    struct chunk_set set = chunk_set_empty(10);
    const uint8_t runs[] = {8, 0xff, 0xff, 0xff, 0xff, 0x0f, 0, 3};
    chunk_set_read(&set, (struct bytes){runs, sizeof runs});
    assert_int_equal(set.count, 2);
    chunk_set_clear(&set);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_chunks_cover_a_blob_exactly),
        cmocka_unit_test(test_a_set_survives_being_written_in_pages),
        cmocka_unit_test(test_runs_that_overflow_or_go_back_add_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
