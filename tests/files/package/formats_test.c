/* Seeded damage to real packages, manifests and frames: whatever still parses must be safe to use.
 */
#include "tests/files/rig.h"

#include "files/package/declared_outputs.h"
#include "files/package/manifest.h"
#include "files/package/package.h"
#include "files/package/tree_writer.h"
#include "files/parts.h"
#include "files/store/disk.h"
#include "files/transfer/frame.h"

#include <fcntl.h>

enum { ROUNDS = 3000 };

/* The copy is exactly as long as its content, so a sanitizer sees any read past it. */
static GBytes *damage(struct rig *rig, struct bytes bytes) {
    static const uint8_t telling[] = {0, 1, 2, '.', '/', 0x7f, 0x80, 0xff};
    size_t size = bytes.size;
    if (g_rand_int_range(rig->random, 0, 10) == 0)
        size = g_rand_int_range(rig->random, 1, (int)size);
    uint8_t *copy = g_memdup2(bytes.data, size);
    for (int left = g_rand_int_range(rig->random, 1, 4); left > 0; left--)
        copy[g_rand_int(rig->random) % size] =
            g_rand_boolean(rig->random) ? g_rand_int(rig->random)
                                        : telling[g_rand_int(rig->random) % sizeof telling];
    return g_bytes_new_take(copy, size);
}

static void make_sample(struct rig *rig) {
    shell("mkdir -p d/a./b; echo x >d/a./b/.c; ln -s ../a. d/a./l; ln -s .x/y d/m; seq 2000 >d/z");
    rig_write_noise(rig, "d/big", 200000);
}

static void test_a_damaged_package_is_refused_or_consistent(void **state) {
    struct rig *rig = *state;
    make_sample(rig);
    const struct call *call = rig_submit(rig, "{'input': ['d', 'd/z'], 'array': '1-3'}");
    struct package sample;
    GBytes *head = g_bytes_ref(g_tree_lookup(rig->nodes[BUYER].heads, &call->terms.package));
    assert_true(package_read_head(&sample, head,
                                  &(struct blob_key){call->buyer, call->terms.package}, NULL));
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct package package = {0};
        bool read = package_read_body(&package, damage(rig, sample.body_ref.bytes), NULL);
        accepted += read;
        for (uint32_t i = 0; read && i < package.source_count; i++) {
            const struct package_source *source = &package.sources[i];
            assert_ptr_equal(package_find_source(&package, source->name), source);
            const struct tree_entry *last =
                &package.tree.entries[source->first + source->count - 1];
            const struct blob *blob = tree_blob_of(&package.tree, last);
            assert_true(*last->path != '/' && !strstr(last->path, "/../"));
            assert_true(!blob || (package_names_blob(&package, &blob->id) &&
                                  last->offset + last->size <= blob->size));
        }
        package_clear(&package);
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
    package_clear(&sample);
}

static void test_a_damaged_manifest_is_refused_or_stays_in_its_folder(void **state) {
    struct rig *rig = *state;
    make_sample(rig);
    const struct call *call = rig_submit(rig, "{'input': ['d'], 'output': ['d']}");
    struct result sample = rig_run(rig, BUYER, call, 0, "echo out");
    struct blobs *blobs = &rig->nodes[BUYER].files->blobs;
    shell("mkdir -p outer/inner");
    CLOSING int folder = open("outer/inner", O_RDONLY | O_CLOEXEC);
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GBytes) bytes = damage(rig, sample.manifest);
        CLEARING_CONTENTS struct result_contents contents;
        if (!contents_load(&contents, blobs, &call->buyer,
                           &(struct result){.manifest = bytes_of(bytes)}, NULL) ||
            !declared_check((char *[]){"d", NULL}, &contents.tree, NULL))
            continue;
        accepted++;
        struct tree_writer writer = tree_writer_of(blobs, &call->buyer, folder);
        tree_writer_put_tree(&writer, "", &contents.tree, NULL);
        tree_writer_clear(&writer);
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
    shell("[ $(ls -A outer) = inner -a $(ls -A outer/inner) = d ]; cd outer/inner;"
          "! find . -type l -exec realpath -mz {} + | grep -azv \"^$(pwd -P)\"");
}

static void test_a_frame_that_parses_is_written_the_same(void **state) {
    struct rig *rig = *state;
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t first[FRAME_HEADER_BYTES_MAX], second[FRAME_HEADER_BYTES_MAX];
        struct frame frame = {
            .kind = round % FRAME_KIND_COUNT, .number = round, .blob.size = 100000};
        struct wire wire = wire_writer(first, sizeof first);
        frame_wire(&wire, &frame);
        g_autoptr(GBytes) bytes = damage(rig, wire_so_far(&wire));
        wire = wire_reader(bytes_of(bytes));
        frame_wire(&wire, &frame);
        if (!wire_complete(&wire) || frame.kind == FRAME_KIND_COUNT)
            continue;
        accepted++;
        if (frame.kind == FRAME_CHUNK || frame.kind == FRAME_HASHES)
            assert_in_range(frame_reply_size(&frame), 1, CHUNK_BYTES_MAX);
        wire = wire_writer(second, sizeof second);
        frame_wire(&wire, &frame);
        /* Only the length differs if fields were skipped, and the status if it was unknown. */
        assert_in_range(wire.used, 3, g_bytes_get_size(bytes));
        assert_int_equal(second[0], bytes_of(bytes).data[0]);
        assert_memory_equal(second + 2, bytes_of(bytes).data + 2,
                            wire.used - 2 -
                                (frame.kind == FRAME_REPLY && frame.status == REPLY_REFUSED));
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_damaged_package_is_refused_or_consistent),
        RIG_TEST(test_a_damaged_manifest_is_refused_or_stays_in_its_folder),
        RIG_TEST(test_a_frame_that_parses_is_written_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
