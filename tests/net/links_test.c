#include "net/links.h"

#include "base/protocol.h"
#include "files/environment.h"
#include "net/port.h"

#include "tests/home/scratch.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <signal.h>
#include <sodium.h>

struct end {
    struct identity identity;
    uint8_t secret[MARKET_SECRET_BYTES];
    struct port port;
    struct links *links;
    unsigned opened, closed, hung_up, other_protocol, frames[CHANNEL_COUNT];
    GByteArray *received;
};

struct pair {
    struct event_base *base;
    struct end a, b;
};

static void on_opened(void *context, link_id link, const struct public_key *key) {
    (void)link, (void)key;
    ((struct end *)context)->opened++;
}

static bool on_frame(void *context, link_id link, enum channel channel, struct evbuffer *frame) {
    (void)link;
    struct end *end = context;
    size_t size = evbuffer_get_length(frame);
    end->frames[channel]++;
    g_byte_array_append(end->received, evbuffer_pullup(frame, -1), (guint)size);
    return size > 0;
}

static void on_drained(void *context, link_id link) {
    (void)context, (void)link;
}

static void on_closed(void *context, link_id link, const struct public_key *key, bool hung_up) {
    (void)link, (void)key;
    ((struct end *)context)->closed++;
    ((struct end *)context)->hung_up += hung_up;
}

static void on_incompatible(void *context, const struct public_key *key, uint8_t protocol) {
    (void)key;
    ((struct end *)context)->other_protocol = protocol;
}

/* What the next end to be opened speaks. The linker puts this in place of protocol_own. */
static struct protocol spoken;
struct protocol spoken_protocol(void) __asm__("__wrap_protocol_own");
struct protocol spoken_protocol(void) {
    return spoken;
}

static void end_open(struct end *end, struct event_base *base, uint32_t capacity) {
    static const struct link_events events = {on_opened, on_frame, on_drained, on_closed,
                                              on_incompatible};
    crypto_sign_keypair(end->identity.key.bytes, end->identity.secret);
    assert_true(port_open(&end->port, "/nonexistent", "127.0.0.1:0", NULL));
    end->received = g_byte_array_new();
    end->links =
        links_new(base, end->port.tcp, &end->identity, end->secret, capacity, &events, end, NULL);
}

static void end_close(struct end *end) {
    links_free(end->links);
    port_close(&end->port);
    g_byte_array_unref(end->received);
}

static int set_up(void **state) {
    struct pair *pair = *state = g_new0(struct pair, 1);
    pair->base = event_base_new();
    spoken = (struct protocol){1, "fly swim"};
    end_open(&pair->a, pair->base, 100);
    end_open(&pair->b, pair->base, 100);
    return 0;
}

static int tear_down(void **state) {
    g_autofree struct pair *pair = *state;
    end_close(&pair->a);
    end_close(&pair->b);
    event_base_free(pair->base);
    return 0;
}

#define RUN_UNTIL(pair, condition)                                                                 \
    while (!(condition))                                                                           \
    event_base_loop((pair)->base, EVLOOP_ONCE)

static link_id dial(struct pair *pair) {
    return links_dial(pair->a.links, &pair->b.identity.key, &pair->b.port.address);
}

static link_id connect_pair(struct pair *pair) {
    link_id link = dial(pair);
    RUN_UNTIL(pair, pair->a.opened && pair->b.opened);
    return link;
}

static void test_frames_arrive_whole_and_in_order_despite_a_hang_up(void **state) {
    struct pair *pair = *state;
    link_id link = connect_pair(pair);
    assert_int_not_equal(links_find(pair->b.links, &pair->a.identity.key), LINK_NONE);
    enum { FRAMES = 60, STEP = 500, TOTAL = FRAMES * (FRAMES + 1) / 2 * STEP };
    g_autofree uint8_t *sent = g_malloc(TOTAL);
    randombytes_buf_deterministic(sent, TOTAL, (uint8_t[randombytes_SEEDBYTES]){0});
    for (size_t i = 1, at = 0; i <= FRAMES; at += i++ * STEP)
        assert_true(links_send(pair->a.links, link, i % 2, (struct bytes){sent + at, i * STEP}));
    links_hang_up(pair->a.links, link);
    assert_false(links_send(pair->a.links, link, CHANNEL_MARKET, (struct bytes){sent, 1}));

    RUN_UNTIL(pair, pair->a.closed && pair->b.closed);
    assert_int_equal(pair->b.frames[CHANNEL_FILES], FRAMES / 2);
    assert_int_equal(pair->b.received->len, TOTAL);
    assert_memory_equal(pair->b.received->data, sent, TOTAL);
    assert_true(pair->a.hung_up && !pair->b.hung_up);
}

static void test_more_than_the_sockets_hold_crosses_both_ways_at_once(void **state) {
    struct pair *pair = *state;
    link_id at_a = connect_pair(pair), at_b = links_find(pair->b.links, &pair->a.identity.key);
    enum { FRAMES = 12, SIZE = FILES_FRAME_BYTES_MAX, TOTAL = FRAMES * SIZE };
    g_autofree uint8_t *sent = g_malloc(TOTAL);
    randombytes_buf_deterministic(sent, TOTAL, (uint8_t[randombytes_SEEDBYTES]){0});
    for (size_t at = 0; at < TOTAL; at += SIZE) {
        links_send(pair->a.links, at_a, CHANNEL_FILES, (struct bytes){sent + at, SIZE});
        links_send(pair->b.links, at_b, CHANNEL_FILES, (struct bytes){sent + at, SIZE});
    }
    RUN_UNTIL(pair, pair->a.received->len == TOTAL && pair->b.received->len == TOTAL);
    assert_memory_equal(pair->a.received->data, sent, TOTAL);
    assert_memory_equal(pair->b.received->data, sent, TOTAL);
    assert_int_equal(links_queued(pair->a.links, at_a), 0);
}

static void test_a_link_to_the_wrong_key_never_opens(void **state) {
    struct pair *pair = *state;
    links_dial(pair->a.links, &pair->a.identity.key, &pair->b.port.address);
    RUN_UNTIL(pair, pair->a.closed && links_counters(pair->b.links)->refused);
    assert_int_equal(pair->a.opened + pair->b.opened, 0);
}

static void test_a_link_from_another_market_never_opens(void **state) {
    struct pair *pair = *state;
    pair->a.secret[0] = 1;
    dial(pair);
    RUN_UNTIL(pair, pair->a.closed && links_counters(pair->b.links)->refused);
    assert_int_equal(pair->a.opened + pair->b.opened + pair->b.closed, 0);
}

static void reopen_speaking(struct pair *pair, struct protocol protocol) {
    end_close(&pair->b);
    spoken = protocol;
    end_open(&pair->b, pair->base, 100);
}

static void test_both_ends_learn_of_another_protocol_and_no_link_opens(void **state) {
    struct pair *pair = *state;
    reopen_speaking(pair, (struct protocol){2, ""});
    dial(pair);
    RUN_UNTIL(pair, pair->a.closed && links_counters(pair->b.links)->refused);
    assert_int_equal(pair->a.other_protocol, 2);
    assert_int_equal(pair->b.other_protocol, 1);
    assert_int_equal(pair->a.opened + pair->b.opened, 0);
}

static void test_each_end_knows_the_features_of_the_other(void **state) {
    struct pair *pair = *state;
    reopen_speaking(pair, (struct protocol){1, "swimming"});
    link_id at_a = connect_pair(pair), at_b = links_find(pair->b.links, &pair->a.identity.key);
    assert_true(links_has_feature(pair->b.links, at_b, "fly"));
    assert_true(links_has_feature(pair->b.links, at_b, "swim"));
    assert_false(links_has_feature(pair->b.links, at_b, "swimming"));
    assert_true(links_has_feature(pair->a.links, at_a, "swimming"));
    assert_false(links_has_feature(pair->a.links, at_a, "swim"));
}

static void test_a_frame_of_an_unknown_channel_is_skipped(void **state) {
    struct pair *pair = *state;
    link_id link = connect_pair(pair);
    links_send(pair->a.links, link, CHANNEL_COUNT, (struct bytes){(const uint8_t *)"new", 3});
    links_send(pair->a.links, link, CHANNEL_MARKET, (struct bytes){(const uint8_t *)"x", 1});
    RUN_UNTIL(pair, pair->b.frames[CHANNEL_MARKET] || pair->b.closed);
    assert_int_equal(pair->b.received->len, 1);
    assert_int_equal(links_counters(pair->b.links)->unknown_frames, 1);
}

static void test_a_failed_dial_is_reported_later(void **state) {
    struct pair *pair = *state;
    links_dial(pair->a.links, &pair->b.identity.key, &(struct address){0});
    assert_int_equal(pair->a.closed, 0);
    RUN_UNTIL(pair, pair->a.closed);
    assert_int_equal(links_count(pair->a.links), 0);
}

static void test_a_refused_frame_closes_the_link(void **state) {
    struct pair *pair = *state;
    link_id link = connect_pair(pair);
    links_send(pair->a.links, link, CHANNEL_MARKET, (struct bytes){(const uint8_t *)"", 0});
    links_send(pair->a.links, link, CHANNEL_MARKET, (struct bytes){(const uint8_t *)"x", 1});
    RUN_UNTIL(pair, pair->a.closed && pair->b.closed);
    assert_int_equal(pair->b.received->len, 0);
    assert_int_equal(links_counters(pair->b.links)->broke_protocol, 1);
}

static void test_one_peer_holds_only_so_many_links(void **state) {
    struct pair *pair = *state;
    for (unsigned count = 1; count <= LINKS_PER_PEER_MAX + 2; count++) {
        dial(pair);
        RUN_UNTIL(pair, pair->a.opened == count && pair->b.opened == count);
    }
    RUN_UNTIL(pair, pair->b.closed >= 2);
    assert_int_equal(links_count(pair->b.links), LINKS_PER_PEER_MAX);
}

static void test_an_unread_queue_is_bounded(void **state) {
    struct pair *pair = *state;
    link_id link = connect_pair(pair);
    static const uint8_t frame[MESSAGE_BYTES_MAX];
    size_t count = 0, most = LINK_QUEUE_BYTES_MAX / sizeof frame + 1;
    while (count <= most &&
           links_send(pair->a.links, link, CHANNEL_MARKET, (struct bytes){frame, sizeof frame}))
        count++;
    assert_in_range(count, most - 2, most);
    RUN_UNTIL(pair, pair->a.closed);
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
#define pair_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        pair_test(test_frames_arrive_whole_and_in_order_despite_a_hang_up),
        pair_test(test_more_than_the_sockets_hold_crosses_both_ways_at_once),
        pair_test(test_a_link_to_the_wrong_key_never_opens),
        pair_test(test_a_link_from_another_market_never_opens),
        pair_test(test_both_ends_learn_of_another_protocol_and_no_link_opens),
        pair_test(test_each_end_knows_the_features_of_the_other),
        pair_test(test_a_frame_of_an_unknown_channel_is_skipped),
        pair_test(test_a_failed_dial_is_reported_later),
        pair_test(test_a_refused_frame_closes_the_link),
        pair_test(test_one_peer_holds_only_so_many_links),
        pair_test(test_an_unread_queue_is_bounded),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
