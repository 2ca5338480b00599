#include "market/outbox.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SLOW = LINK_FIRST, QUICK, LINK_COUNT };

struct outbox_rig {
    struct clock clock;
    struct env env;
    struct outbox outbox;
    unsigned sent[LINK_COUNT];
    link_id hung_up, closed;
};

static void count_sent(void *rig, link_id link, struct bytes message) {
    (void)message;
    ((struct outbox_rig *)rig)->sent[link]++;
}

static void note_hang_up(void *rig, link_id link) {
    ((struct outbox_rig *)rig)->hung_up = link;
}

static void note_closed(void *rig, link_id link) {
    ((struct outbox_rig *)rig)->closed = link;
}

static void drop_row(void *rig, const struct row *row) {
    (void)rig, (void)row;
}

static void zero_id(void *rig, const struct public_key *key, struct id *id) {
    (void)rig, (void)key;
    *id = (struct id){0};
}

static void ignore_link(void *owner, link_id link) {
    (void)owner, (void)link;
}

/* Leaves one row uncommitted. */
static int set_up(void **state) {
    static const struct crypto_driver crypto = {.peer_id = zero_id};
    static const struct market_driver driver = {
        .send = count_sent, .hang_up = note_hang_up, .save = drop_row};
    static const struct outbox_listener listener = {.on_link_closed = note_closed,
                                                    .on_hung_up = ignore_link};
    struct outbox_rig *rig = *state = g_new0(struct outbox_rig, 1);
    env_init(&rig->env, &rig->clock, &crypto, rig, &(struct public_key){0});
    outbox_init(&rig->outbox, &rig->env, &driver, NULL, &listener, rig);
    outbox_save(&rig->outbox, &(struct row){0});
    return 0;
}

static int tear_down(void **state) {
    g_autofree struct outbox_rig *rig = *state;
    outbox_clear(&rig->outbox);
    env_clear(&rig->env);
    return 0;
}

static void test_a_message_that_waits_for_a_commit_holds_up_only_its_link(void **state) {
    struct outbox_rig *rig = *state;
    outbox_send(&rig->outbox, SLOW, &(struct message){.type = MESSAGE_VERDICT});
    outbox_send(&rig->outbox, SLOW, &(struct message){.type = MESSAGE_RENEWED});
    outbox_send(&rig->outbox, QUICK, &(struct message){.type = MESSAGE_RENEWED});
    assert_true(rig->sent[SLOW] == 0 && rig->sent[QUICK] == 1);
    outbox_on_committed(&rig->outbox, 1);
    assert_int_equal(rig->sent[SLOW], 2);
    assert_false(outbox_awaits_commit(&rig->outbox));
}

static void test_a_link_that_holds_too_much_is_closed(void **state) {
    struct outbox_rig *rig = *state;
    static const uint8_t manifest[MANIFEST_BYTES_MAX];
    struct message large = {.type = MESSAGE_RESULT, .result.manifest = {manifest, sizeof manifest}};
    outbox_send(&rig->outbox, QUICK, &large);
    for (int i = 0; i < 5000 && rig->hung_up == LINK_NONE; i++)
        outbox_send(&rig->outbox, SLOW, &large);
    env_fire_due_timers(&rig->env);
    assert_true(rig->hung_up == SLOW && rig->closed == SLOW);
    outbox_on_committed(&rig->outbox, 1);
    assert_true(rig->sent[SLOW] == 0 && rig->sent[QUICK] == 1);
}

static void test_unknown_fields_and_kinds_of_message_are_skipped(void **state) {
    (void)state;
    uint8_t buffer[MESSAGE_BYTES_MAX] = {0};
    struct message read = {0};
    for (enum message_type type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        struct message message = {.type = type};
        if (type == MESSAGE_GRANT)
            message.grant.rank = 1;
        size_t size = message_encode(&message, buffer, sizeof buffer).size;
        memset(buffer + size, 0xff, 8);
        assert_true(size > 0 && message_decode((struct bytes){buffer, size + 8}, &read));
        assert_int_equal(read.type, type);
    }
    buffer[0] = MESSAGE_TYPE_COUNT + 7;
    assert_true(message_decode((struct bytes){buffer, 20}, &read));
    assert_int_equal(read.type, MESSAGE_TYPE_COUNT);
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_message_that_waits_for_a_commit_holds_up_only_its_link),
        RIG_TEST(test_a_link_that_holds_too_much_is_closed),
        cmocka_unit_test(test_unknown_fields_and_kinds_of_message_are_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
