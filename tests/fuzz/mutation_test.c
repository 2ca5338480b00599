/* Every fuzz target, on seeded damage to a valid input. */
#include "tests/fuzz/targets.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { DAMAGED_INPUTS = 600, SPARSE_INPUTS = 20000, SPARSE_BYTES_MAX = 400 };

static guint below(GRand *rand, guint limit) {
    return (guint)g_rand_int_range(rand, 0, (gint32)limit);
}

static void damage(GByteArray *input, GRand *rand) {
    guint at = below(rand, input->len), size = 1 + below(rand, MIN(input->len - at, 8));
    switch (below(rand, 4)) {
    case 0:
        input->data[at] ^= 1 << below(rand, 8);
        break;
    case 1:
        memset(input->data + at,
               "\x00\xff\x7f"
               "9\",\n"[below(rand, 7)],
               size);
        break;
    case 2:
        g_byte_array_remove_range(input, at, size);
        break;
    default:
        memmove(input->data + below(rand, input->len - size + 1), input->data + at, size);
    }
}

/* Mostly zeros, which most fields allow, so that decoding reaches the later ones. */
static void fill_sparsely(GByteArray *input, GRand *rand) {
    g_byte_array_set_size(input, 1 + below(rand, 1 + below(rand, SPARSE_BYTES_MAX)));
    for (guint i = 0; i < input->len; i++)
        input->data[i] = i < 2 || below(rand, 24) == 0 ? below(rand, 1 << below(rand, 9)) : 0;
}

static bool run_on_exact_copy(const struct fuzz_target *target, const GByteArray *input) {
    g_autofree uint8_t *copy = g_malloc(MAX(input->len, 1));
    if (input->len > 0)
        memcpy(copy, input->data, input->len);
    return target->run((struct bytes){copy, input->len});
}

static void try_target(const struct fuzz_target *target) {
    g_autoptr(GRand) rand = g_rand_new_with_seed(g_str_hash(target->name));
    g_autoptr(GBytes) sample = fuzz_sample(target);
    bool sparse = g_bytes_get_size(sample) == 0;
    int count = sparse ? SPARSE_INPUTS : DAMAGED_INPUTS, accepted = 0;
    for (int i = 0; i < count; i++) {
        g_autoptr(GByteArray) input = g_bytes_unref_to_array(g_bytes_ref(sample));
        if (sparse)
            fill_sparsely(input, rand);
        for (int hits = i % 4 + (i > 0); !sparse && hits > 0 && input->len > 0; hits--)
            damage(input, rand);
        accepted += run_on_exact_copy(target, input);
        if (!sparse && accepted == 0)
            fail_msg("%s refused its sample", target->name);
    }
    if (accepted == 0 || accepted == count)
        fail_msg("%s accepted %d of %d inputs", target->name, accepted, count);
}

static void test_decoders_survive_damage(void **state) {
    for (const struct fuzz_target *target = *state; target->name != NULL; target++)
        try_target(target);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_decoders_survive_damage, (void *)peer_targets),
        cmocka_unit_test_prestate(test_decoders_survive_damage, (void *)user_targets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
