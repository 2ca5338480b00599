#include "dht/envelope.h"

#include "base/protocol.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>

#include <cmocka.h>

struct party {
    struct public_key key;
    struct envelope *envelope;
};

struct sealed {
    uint8_t bytes[DATAGRAM_BYTES_MAX];
    size_t size;
};

static const uint8_t text[] = "a call for execution";

static struct party party_new(uint32_t identity, uint8_t market, uint8_t start) {
    struct party party;
    uint8_t seed[crypto_sign_SEEDBYTES] = {0}, secret_key[ENVELOPE_SECRET_KEY_BYTES];
    const uint8_t market_secret[MARKET_SECRET_BYTES] = {market};
    memcpy(seed, &identity, sizeof identity);
    crypto_sign_seed_keypair(party.key.bytes, secret_key, seed);
    party.envelope = envelope_new(secret_key, market_secret, &(struct id){{start}});
    return party;
}

static struct sealed seal(const struct party *from, const struct party *to) {
    struct sealed sealed;
    sealed.size =
        envelope_seal(from->envelope, &to->key, (struct bytes){text, sizeof text}, sealed.bytes);
    assert_int_equal(sealed.size, sizeof text + ENVELOPE_BYTES);
    return sealed;
}

static bool opens(const struct party *to, const struct party *from, struct sealed sealed) {
    uint8_t message[DHT_MESSAGE_BYTES_MAX];
    struct envelope_sender sender;
    size_t size =
        envelope_open(to->envelope, (struct bytes){sealed.bytes, sealed.size}, &sender, message);
    if (size == 0)
        return false;
    assert_int_equal(size, sizeof text);
    assert_memory_equal(message, text, size);
    assert_true(public_key_equal(&sender.key, &from->key));
    assert_int_equal(sender.protocol, protocol_own().number);
    return true;
}

static int set_up(void **state) {
    static struct party parties[2];
    for (uint32_t i = 0; i < 2; i++)
        parties[i] = party_new(i, 1, 1);
    *state = parties;
    return 0;
}

static int tear_down(void **state) {
    for (struct party *party = *state; party < (struct party *)*state + 2; party++)
        envelope_free(party->envelope);
    return 0;
}

static void test_crossed_first_datagrams_both_open(void **state) {
    const struct party *a = *state, *b = a + 1;
    struct sealed to_b = seal(a, b), to_a = seal(b, a);
    assert_null(memmem(to_b.bytes, to_b.size, text, sizeof text));
    assert_true(opens(b, a, to_b));
    assert_true(opens(a, b, to_a));
}

static void test_only_the_addressee_in_the_same_market_opens_it(void **state) {
    const struct party *a = *state, *b = a + 1;
    struct party outsider = party_new(0, 2, 1), third = party_new(2, 1, 1);
    assert_false(opens(b, a, seal(&outsider, b)));
    assert_int_equal(envelope_counters(b->envelope)->dropped_outsider, 1);
    assert_false(opens(&third, a, seal(a, b)));
    assert_int_equal(envelope_counters(third.envelope)->dropped_forged, 1);
    assert_false(opens(a, a, seal(a, b)));
    envelope_free(outsider.envelope);
    envelope_free(third.envelope);
}

static void test_any_change_is_caught(void **state) {
    const struct party *a = *state, *b = a + 1;
    struct sealed sealed = seal(a, b);
    for (size_t i = 0; i < sealed.size; i++) {
        struct sealed flipped = sealed, cut = sealed;
        flipped.bytes[i] ^= 1;
        cut.size = i;
        assert_false(opens(b, a, flipped) || opens(b, a, cut));
    }
    assert_true(opens(b, a, sealed));
}

static void test_reordering_passes_and_replays_do_not_even_across_a_restart(void **state) {
    struct party *a = *state, *b = a + 1;
    struct sealed first = seal(a, b), second = seal(a, b);
    assert_true(opens(b, a, second) && opens(b, a, first));
    assert_false(opens(b, a, first) || opens(b, a, second));
    for (size_t i = 0; i < 100; i++)
        assert_true(opens(b, a, seal(a, b)));
    envelope_free(a->envelope);
    *a = party_new(0, 1, 2);
    assert_true(opens(b, a, seal(a, b)));
    assert_false(opens(b, a, first));
    assert_int_equal(envelope_counters(b->envelope)->dropped_replayed, 3);
}

static void test_a_forgotten_pair_starts_a_new_stream(void **state) {
    const struct party *a = *state, *b = a + 1;
    struct sealed before = seal(a, b);
    assert_true(opens(b, a, before));
    for (uint32_t i = 0; i < ENVELOPE_PAIRS_MAX; i++) {
        struct party other = party_new(2 + i, 1, 1);
        seal(a, &other);
        envelope_free(other.envelope);
    }
    struct sealed after = seal(a, b);
    assert_memory_not_equal(before.bytes + PUBLIC_KEY_BYTES, after.bytes + PUBLIC_KEY_BYTES, 8);
    assert_true(opens(b, a, after));
}

static void test_a_bad_key_or_size_seals_nothing(void **state) {
    const struct party *a = *state, *b = a + 1;
    uint8_t message[DHT_MESSAGE_BYTES_MAX + 1] = {0}, datagram[DATAGRAM_BYTES_MAX];
    struct bytes longest = {message, DHT_MESSAGE_BYTES_MAX}, too_long = {message, sizeof message};
    assert_int_equal(envelope_seal(a->envelope, &b->key, longest, datagram), DATAGRAM_BYTES_MAX);
    assert_int_equal(envelope_seal(a->envelope, &b->key, too_long, datagram), 0);
    assert_int_equal(envelope_seal(a->envelope, &(struct public_key){{0}}, longest, datagram), 0);
}

#define pair_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        pair_test(test_crossed_first_datagrams_both_open),
        pair_test(test_only_the_addressee_in_the_same_market_opens_it),
        pair_test(test_any_change_is_caught),
        pair_test(test_reordering_passes_and_replays_do_not_even_across_a_restart),
        pair_test(test_a_forgotten_pair_starts_a_new_stream),
        pair_test(test_a_bad_key_or_size_seals_nothing),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
