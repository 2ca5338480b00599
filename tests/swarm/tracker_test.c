#include "swarm/tracker.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A seller's number is its link, and the first byte of its key. */
enum { A = LINK_FIRST, B, C, SELLERS_END = 64, CHUNKS = 10 };

struct tracker_rig {
    struct clock clock;
    struct env env;
    struct outbox outbox;
    struct tracker *tracker;
    GRand *random;
    struct blob_message about; /* What the next messages start from. */
    unsigned told[SELLERS_END][MESSAGE_TYPE_COUNT];
    struct blob_message last[SELLERS_END][MESSAGE_TYPE_COUNT];
    bool serves[SELLERS_END][SELLERS_END], dials[SELLERS_END][SELLERS_END];
};

static void note_sent(void *context, link_id link, struct bytes encoded) {
    struct tracker_rig *rig = context;
    struct message message;
    assert_true(message_decode(encoded, &message));
    rig->told[link][message.type]++;
    rig->last[link][message.type] = message.swarm;
    uint8_t partner = message.swarm.partner.bytes[0];
    if (message.type == MESSAGE_MEET || message.type == MESSAGE_UNSEATED)
        rig->serves[link][partner] = message.swarm.may_read;
    rig->dials[link][partner] |= message.swarm.address.port != 0;
}

static uint64_t draw(void *rig) {
    return g_rand_int(((struct tracker_rig *)rig)->random);
}

static void zero_id(void *rig, const struct public_key *key, struct id *id) {
    (void)rig, (void)key;
    *id = (struct id){0};
}

static int set_up(void **state) {
    static const struct crypto_driver crypto = {.random = draw, .peer_id = zero_id};
    static const struct market_driver driver = {.send = note_sent};
    struct tracker_rig *rig = *state = g_new0(struct tracker_rig, 1);
    rig->random = g_rand_new_with_seed(1);
    rig->about = (struct blob_message){
        .blob.size = (uint64_t)CHUNKS * CHUNK_BYTES_MIN, .uploads = true, .address.port = 1};
    env_init(&rig->env, &rig->clock, &crypto, rig, &(struct public_key){0});
    outbox_init(&rig->outbox, &rig->env, &driver, NULL, NULL, rig);
    rig->tracker = tracker_new(&rig->outbox);
    return 0;
}

static int tear_down(void **state) {
    struct tracker_rig *rig = *state;
    tracker_free(rig->tracker);
    outbox_clear(&rig->outbox);
    env_clear(&rig->env);
    g_rand_free(rig->random);
    g_free(rig);
    return 0;
}

static void say(struct tracker_rig *rig, link_id seller, enum message_type type) {
    tracker_on_message(rig->tracker, seller, &(struct public_key){{seller}},
                       &(struct message){.type = type, .swarm = rig->about});
}

static void join(struct tracker_rig *rig, link_id seller, enum swarm_role role) {
    rig->about.role = role;
    say(rig, seller, MESSAGE_JOIN);
}

static void pass(struct tracker_rig *rig, int64_t us) {
    int64_t end_us = rig->clock.now_us + us;
    while (env_next_deadline(&rig->env) <= end_us) {
        rig->clock.now_us = MAX(rig->clock.now_us, env_next_deadline(&rig->env));
        env_fire_due_timers(&rig->env);
    }
    rig->clock.now_us = end_us;
}

static unsigned count_told(const struct tracker_rig *rig, enum message_type type) {
    unsigned count = 0;
    for (link_id seller = A; seller < SELLERS_END; seller++)
        count += rig->told[seller][type];
    return count;
}

static void test_only_a_seller_with_a_seat_may_read(void **state) {
    struct tracker_rig *rig = *state;
    join(rig, A, SWARM_HOLDS);
    rig->about.role = SWARM_FETCHES;
    tracker_on_message(rig->tracker, B, NULL,
                       &(struct message){.type = MESSAGE_JOIN, .swarm = rig->about});
    pass(rig, SECOND_US);
    assert_int_equal(count_told(rig, MESSAGE_MEET), 0);

    join(rig, B, SWARM_FETCHES);
    join(rig, C, SWARM_FETCHES);
    assert_true(rig->serves[A][B] && rig->serves[A][C] && !rig->serves[B][A]);
    join(rig, B, SWARM_HOLDS); /* Claiming to be done does not keep its right alive. */
    tracker_on_unseated(rig->tracker, B, &(struct id){0});
    assert_true(!rig->serves[A][B] && !rig->serves[C][B] && rig->serves[A][C]);
    tracker_on_link_closed(rig->tracker, C);
    assert_true(!rig->serves[A][C] && !rig->serves[B][C]);
}

static void test_each_chunk_is_dealt_once_until_its_holders_are_gone(void **state) {
    struct tracker_rig *rig = *state;
    const struct blob_message *to_a = &rig->last[A][MESSAGE_DEAL];
    const struct blob_message *to_b = &rig->last[B][MESSAGE_DEAL];
    join(rig, A, SWARM_FETCHES);
    join(rig, B, SWARM_FETCHES);
    rig->about.count = 7;
    say(rig, A, MESSAGE_MORE);
    say(rig, B, MESSAGE_MORE);
    assert_true(to_a->first == 0 && to_a->count == 7 && to_b->first == 7 && to_b->count == 3);
    say(rig, A, MESSAGE_MORE);
    assert_int_equal(to_a->count, 0);
    join(rig, B, SWARM_LEAVES);
    join(rig, A, SWARM_FETCHES);
    say(rig, A, MESSAGE_MORE);
    assert_true(to_a->first == 0 && to_a->count == 7);
}

static void test_nothing_is_dealt_only_while_half_the_sellers_hold_the_blob(void **state) {
    struct tracker_rig *rig = *state;
    rig->about.count = 1;
    join(rig, A, SWARM_HOLDS);
    for (link_id seller = B; seller <= C; seller++) {
        join(rig, seller, SWARM_FETCHES);
        say(rig, seller, MESSAGE_MORE);
    }
    assert_true(rig->last[B][MESSAGE_DEAL].count == 0 && rig->last[C][MESSAGE_DEAL].count == 1);
}

static void test_sellers_wait_in_line_to_be_dealt_until_others_stall_or_all_is_dealt(void **state) {
    struct tracker_rig *rig = *state;
    rig->about.blob.size = UINT64_C(40) * CHUNK_BYTES_MIN;
    rig->about.count = 1;
    for (link_id seller = A; seller < A + 50; seller++) {
        join(rig, seller, SWARM_FETCHES);
        say(rig, seller, MESSAGE_MORE);
    }
    pass(rig, SECOND_US);
    assert_int_equal(count_told(rig, MESSAGE_DEAL), 16);
    pass(rig, 5 * SECOND_US);
    assert_int_equal(count_told(rig, MESSAGE_DEAL), 32);
    rig->about.count = 8;
    say(rig, A + 20, MESSAGE_MORE);
    assert_int_equal(count_told(rig, MESSAGE_DEAL), 51);
}

static void test_a_seller_behind_nat_dials_and_one_that_uploads_nothing_is_not_read(void **state) {
    struct tracker_rig *rig = *state;
    rig->about.address.port = 0;
    join(rig, A, SWARM_FETCHES);
    join(rig, B, SWARM_FETCHES);
    assert_int_equal(count_told(rig, MESSAGE_MEET), 0);
    rig->about.address.port = 1;
    rig->about.uploads = false;
    join(rig, C, SWARM_FETCHES);
    assert_true(rig->dials[A][C] && rig->dials[B][C] && !rig->dials[C][A] && !rig->dials[C][B]);
    assert_true(rig->serves[A][C] && !rig->serves[C][A]);
}

static unsigned count_links(const struct tracker_rig *rig) {
    unsigned count = 0;
    for (link_id a = A; a < SELLERS_END; a++)
        for (link_id b = A; b < SELLERS_END; b++)
            count += rig->dials[a][b];
    return count;
}

static void test_many_blobs_need_few_links(void **state) {
    struct tracker_rig *rig = *state;
    enum { SELLERS = SELLERS_END - A };
    for (int blob = 0; blob < 50; blob++) {
        rig->about.blob.id.bytes[0] = blob;
        for (link_id i = 0, first = draw(rig); i < SELLERS; i++)
            join(rig, A + (first + i) % SELLERS, SWARM_FETCHES);
        pass(rig, SECOND_US);
    }
    assert_in_range(count_links(rig), 2 * SELLERS, 4 * SELLERS);
}

static void test_a_partner_that_is_lost_is_replaced_by_another(void **state) {
    struct tracker_rig *rig = *state;
    for (link_id seller = B; seller < B + 6; seller++)
        join(rig, seller, SWARM_HOLDS);
    join(rig, A, SWARM_FETCHES);
    pass(rig, SECOND_US);
    assert_int_equal(rig->told[A][MESSAGE_MEET], 5);
    for (int i = 0; i < 2; i++) {
        rig->about.partner = rig->last[A][MESSAGE_MEET].partner;
        say(rig, A, MESSAGE_LOST);
        pass(rig, 2 * MINUTE_US);
        assert_int_equal(rig->told[A][MESSAGE_MEET], 6);
    }
    assert_int_equal(count_links(rig), 6);
}

static void test_one_seller_downloads_a_url_and_more_if_it_fails_or_is_slow(void **state) {
    struct tracker_rig *rig = *state;
    uint64_t size = rig->about.blob.size;
    rig->about.keeper_lacks = true;
    rig->about.blob.size = 0;
    for (link_id seller = A; seller < A + 8; seller++)
        join(rig, seller, SWARM_FETCHES);
    pass(rig, 30 * SECOND_US);
    assert_true(count_told(rig, MESSAGE_DOWNLOAD) == 1 && rig->told[A][MESSAGE_DOWNLOAD] == 1);
    tracker_on_link_closed(rig->tracker, A);
    pass(rig, 30 * SECOND_US);
    assert_int_equal(count_told(rig, MESSAGE_DOWNLOAD), 3);
    pass(rig, MINUTE_US);
    assert_int_equal(count_told(rig, MESSAGE_DOWNLOAD), 4);

    rig->about.blob.size = size;
    join(rig, B, SWARM_HOLDS);
    pass(rig, SECOND_US);
    assert_int_equal(count_told(rig, MESSAGE_DOWNLOAD), 4);
    assert_int_equal(rig->last[A + 7][MESSAGE_DEAL].blob.size, size);
    assert_true(rig->told[A + 7][MESSAGE_MEET] > 0);
}

static void test_the_reader_of_a_temporary_learns_at_once_where_to_get_it(void **state) {
    struct tracker_rig *rig = *state;
    for (link_id seller = A; seller <= C; seller++) /* Now it has partners from before. */
        join(rig, seller, SWARM_FETCHES);
    rig->about.blob.id.bytes[0]++;
    rig->about.keeper_lacks = true;
    rig->about.address.port = 0;
    join(rig, C + 1, SWARM_HOLDS);
    join(rig, C + 2, SWARM_FETCHES); /* Both are behind NAT. */
    assert_int_equal(rig->told[C + 2][MESSAGE_DOWNLOAD], 1);
    rig->about.address.port = 1;
    join(rig, A, SWARM_FETCHES);
    assert_true(rig->serves[C + 1][A] && rig->told[A][MESSAGE_DOWNLOAD] == 0);
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_only_a_seller_with_a_seat_may_read),
        RIG_TEST(test_each_chunk_is_dealt_once_until_its_holders_are_gone),
        RIG_TEST(test_nothing_is_dealt_only_while_half_the_sellers_hold_the_blob),
        RIG_TEST(test_sellers_wait_in_line_to_be_dealt_until_others_stall_or_all_is_dealt),
        RIG_TEST(test_a_seller_behind_nat_dials_and_one_that_uploads_nothing_is_not_read),
        RIG_TEST(test_the_reader_of_a_temporary_learns_at_once_where_to_get_it),
        RIG_TEST(test_many_blobs_need_few_links),
        RIG_TEST(test_a_partner_that_is_lost_is_replaced_by_another),
        RIG_TEST(test_one_seller_downloads_a_url_and_more_if_it_fails_or_is_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
