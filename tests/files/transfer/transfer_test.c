/* The transfer protocol, the cache, the keeper's quota and the sweep. */
#include "tests/files/rig.h"

#include "files/parts.h"
#include "files/store/hash.h"
#include "files/transfer/transfer_client.h"

#include <event2/buffer.h>
#include <event2/event.h>

enum { MIB = 1 << 20, BIG = 3 * MIB + 5 };

static const struct call *submit_big(struct rig *rig) {
    rig_write_noise(rig, "big", BIG);
    return rig_submit(rig, "{'input': ['big'], 'array': '1-4'}");
}

static void assert_big_arrives(struct rig *rig, const struct call *call) {
    assert_int_equal(rig_run(rig, SELLER, call, 0, "cmp big ../big").code, 0);
}

static void test_a_file_goes_to_a_seller_once(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    struct outcome_note notes[4];
    struct task_files *tasks[4];
    for (uint32_t i = 0; i < 4; i++)
        tasks[i] = rig_start_fetch(rig, SELLER, BUYER, call, i, &notes[i]);
    for (int i = 0; i < 4; i++) {
        rig_wait(rig, &notes[i].done);
        assert_false(notes[i].failed);
        task_files_free(tasks[i]);
    }
    assert_big_arrives(rig, rig_submit(rig, "{'input': ['big']}"));
    rig_restart(rig, SELLER);
    assert_big_arrives(rig, call);
    assert_int_equal(rig_counters(rig, BUYER).bytes_sent, BIG);
}

static void test_a_broken_transfer_resumes(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    assert_big_arrives(rig, call);
    shell("truncate -s 1000001 seller/files/cache/*");
    rig_restart(rig, SELLER);
    rig->nodes[BUYER].frames_left = 4;
    assert_int_equal(rig_fetch(rig, SELLER, BUYER, call, 0).code, FILES_ERROR_BROKEN);
    rig_restart(rig, BUYER);
    assert_big_arrives(rig, call);
    assert_in_range(rig_counters(rig, SELLER).bytes_received, BIG - 1000001,
                    BIG - 1000001 + CHUNK_BYTES_MIN);
}

static void test_others_carry_on_when_a_fetch_is_cancelled(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    struct outcome_note first, second;
    struct task_files *cancelled = rig_start_fetch(rig, SELLER, BUYER, call, 0, &first);
    struct task_files *kept = rig_start_fetch(rig, SELLER, BUYER, call, 1, &second);
    while (rig_counters(rig, SELLER).cache_bytes == 0)
        event_base_loop(rig->base, EVLOOP_ONCE);
    task_files_free(cancelled);
    rig_wait(rig, &second.done);
    task_files_free(kept);
    assert_false(second.failed);
    assert_big_arrives(rig, call);
}

static void test_a_bad_source_does_not_spoil_a_good_one(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    rig->nodes[KEEPER].garbles = true;
    struct outcome_note bad, good;
    struct task_files *from_keeper = rig_start_fetch(rig, SELLER, KEEPER, call, 0, &bad);
    struct task_files *from_buyer = rig_start_fetch(rig, SELLER, BUYER, call, 1, &good);
    rig_wait(rig, &good.done);
    rig_wait(rig, &bad.done);
    assert_contains(bad.message, "does not match its hash");
    assert_false(good.failed);
    task_files_free(from_keeper);
    task_files_free(from_buyer);
    assert_big_arrives(rig, call);
}

static void test_a_cached_file_damaged_by_a_crash_is_fetched_again(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    assert_big_arrives(rig, call);
    shell("dd if=/dev/zero of=$(echo seller/files/cache/*) count=1 conv=notrunc status=none");
    rig_restart(rig, SELLER);
    assert_big_arrives(rig, call);
    assert_int_equal(rig_counters(rig, SELLER).files_corrupt, 1);
}

static void test_nothing_is_sent_while_the_link_is_busy(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    rig->nodes[BUYER].queued = FILES_QUEUE_BYTES + 1;
    struct outcome_note note;
    struct task_files *task = rig_start_fetch(rig, SELLER, BUYER, call, 0, &note);
    for (int turn = 0; turn < 100; turn++)
        event_base_loop(rig->base, EVLOOP_NONBLOCK);
    assert_int_equal(rig->nodes[BUYER].frames_left, -1);
    rig->nodes[BUYER].queued = 0;
    files_on_drained(rig->nodes[BUYER].files, LINK_TO(SELLER));
    rig_wait(rig, &note.done);
    assert_false(note.failed);
    task_files_free(task);
}

static bool offer_frame(struct rig *rig, struct bytes bytes) {
    struct evbuffer *frame = evbuffer_new();
    evbuffer_add(frame, bytes.data, bytes.size);
    bool accepted = files_on_frame(rig->nodes[BUYER].files, LINK_TO(RIVAL), frame);
    evbuffer_free(frame);
    return accepted;
}

static void test_too_many_or_malformed_requests_end_the_link(void **state) {
    struct rig *rig = *state;
    uint8_t buffer[FRAME_HEADER_BYTES_MAX] = {0};
    struct wire wire = wire_writer(buffer, sizeof buffer);
    frame_wire(&wire, &(struct frame){.kind = FRAME_CHUNK, .blob.size = 1});
    assert_false(offer_frame(rig, (struct bytes){buffer, wire.used - 1}));
    assert_false(offer_frame(rig, (struct bytes){buffer, wire.used + 1}));
    for (int i = 0; i < REQUESTS_MAX; i++)
        assert_true(offer_frame(rig, wire_so_far(&wire)));
    assert_false(offer_frame(rig, wire_so_far(&wire)));
}

static void on_reply(void *owner, enum reply_status status, struct evbuffer *payload) {
    (void)payload;
    *(struct outcome_note *)owner = (struct outcome_note){.done = true, .code = (int)status};
}

static enum reply_status ask_buyer(struct rig *rig, const struct call *call, const char *path) {
    g_autofree char *content = NULL;
    size_t size;
    assert_true(g_file_get_contents(path, &content, &size, NULL));
    struct frame request = {.kind = FRAME_CHUNK, .job = call->id};
    request.blob = (struct blob){hash_of((struct bytes){(uint8_t *)content, size}), size};
    struct outcome_note note = {0};
    transfer_client_ask(rig->nodes[RIVAL].files->client, LINK_TO(BUYER), &request, on_reply, &note);
    rig_wait(rig, &note.done);
    return note.code;
}

static void test_a_seat_opens_the_inputs_and_nothing_else(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    rig_write_noise(rig, "other", MIB);
    rig_submit(rig, "{'input': ['other']}");
    struct result result = rig_run(rig, SELLER, call, 0, "seq 10000");
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    assert_int_equal(ask_buyer(rig, call, "big"), REPLY_OK);
    assert_int_equal(ask_buyer(rig, call, "stdout"), REPLY_REFUSED);
    assert_int_equal(ask_buyer(rig, call, "other"), REPLY_REFUSED);
    rig->nodes[BUYER].grants[RIVAL] = FILES_ACCESS_NONE;
    assert_int_equal(ask_buyer(rig, call, "big"), REPLY_REFUSED);
    assert_int_equal(rig_fetch(rig, RIVAL, BUYER, call, 0).code, FILES_ERROR_BROKEN);
}

static void test_a_call_cannot_borrow_or_misstate_a_package(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    struct call *borrowed = rig_copy_call(rig, call), *understated = rig_copy_call(rig, call);
    borrowed->buyer = rig->nodes[RIVAL].key;
    understated->terms.package_bytes = 100;
    assert_int_equal(rig_collect(rig, KEEPER, RIVAL, borrowed, NULL, NULL), COLLECT_REJECTED);
    assert_int_equal(rig_fetch(rig, SELLER, BUYER, understated, 0).code, FILES_ERROR_INVALID);
    assert_int_equal(rig_fetch(rig, SELLER, BUYER, call, 4).code, FILES_ERROR_INVALID);
}

static void test_a_keeper_stands_in_for_the_buyer(void **state) {
    struct rig *rig = *state;
    shell("seq 20000 >values");
    rig_write_noise(rig, "big", BIG);
    const struct call *call = rig_submit(rig, "{'input': ['big'], 'each': 'values'}");
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    rig_restart(rig, KEEPER);
    rig->nodes[BUYER].frames_left = 0;
    assert_false(rig_fetch(rig, SELLER, KEEPER, call, 0).failed);
    struct result result = rig_run(rig, SELLER, call, 0, "tac big");
    assert_int_equal(rig_collect(rig, KEEPER, SELLER, call, &result, NULL), COLLECTED);
    rig_restart(rig, BUYER);
    assert_int_equal(rig_collect(rig, BUYER, KEEPER, call, &result, NULL), COLLECTED);
    assert_true(rig_export(rig, &result, "got", &(struct export_counts){0}, NULL));
    shell("tac big | cmp - got/1/stdout");
}

static void note_collected(void *owner, ticket number, enum collect_status status,
                           const struct id *digest) {
    (void)number, (void)digest;
    *(struct outcome_note *)owner = (struct outcome_note){true, status != COLLECTED, status, ""};
}

/* There are more blobs than the keeper fetches at once, and the last task needs the last of them.
 */
static void test_a_keeper_passes_on_inputs_that_are_still_coming(void **state) {
    struct rig *rig = *state;
    enum { LAST = 139 };
    shell("for i in $(seq 140); do head -c 140000 /dev/urandom >in$i; done");
    const struct call *call = rig_submit(rig, "{'input': ['in{}'], 'array': '1-140'}");
    struct outcome_note collected = {0}, notes[2];
    files_collect(
        rig->nodes[KEEPER].files, 1,
        &(struct collect_request){.kind = COLLECT_PACKAGE, .from = LINK_TO(BUYER), .call = call},
        NULL, note_collected, &collected);
    rig_wait(rig, &rig->nodes[KEEPER].accepted);
    assert_false(collected.done);
    struct task_files *tasks[] = {rig_start_fetch(rig, SELLER, KEEPER, call, LAST, &notes[0]),
                                  rig_start_fetch(rig, KEEPER, KEEPER, call, LAST, &notes[1])};
    for (size_t i = 0; i < G_N_ELEMENTS(tasks); i++) {
        rig_wait(rig, &notes[i].done);
        assert_string_equal(notes[i].message, "");
        task_files_free(tasks[i]);
    }
    rig_wait(rig, &collected.done);
    assert_false(collected.failed);
    assert_int_equal(rig_counters(rig, BUYER).bytes_sent, 140 * 140000);
}

static void test_a_keeper_keeps_to_its_quota(void **state) {
    struct rig *rig = *state;
    rig->nodes[KEEPER].settings.keep_bytes = BIG + MIB;
    rig_restart(rig, KEEPER);
    const struct call *first = submit_big(rig), *again = rig_submit(rig, "{'input': ['big']}");
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, first, NULL, NULL), COLLECTED);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, again, NULL, NULL), COLLECTED);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, submit_big(rig), NULL, NULL), COLLECT_NO_ROOM);
}

static void test_the_cache_drops_what_was_used_longest_ago(void **state) {
    struct rig *rig = *state;
    rig->nodes[SELLER].settings.cache_bytes = 2 * BIG + MIB;
    rig_restart(rig, SELLER);
    const struct call *calls[] = {submit_big(rig), submit_big(rig), submit_big(rig)};
    const struct {
        int call, transfers;
    } steps[] = {{0, 1}, {1, 2}, {0, 2}, {2, 3}, {0, 3}, {1, 4}};
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        assert_false(rig_fetch(rig, SELLER, BUYER, calls[steps[i].call], 0).failed);
        assert_int_equal(rig_counters(rig, SELLER).bytes_received, steps[i].transfers * BIG);
        shell("[ $(ls seller/files/cache | wc -l) -le 2 ]");
    }
}

static void finish_sweep(struct rig *rig, struct sweep *sweep) {
    sweep_finish(sweep, NULL, NULL);
    for (int node = BUYER; node <= RIVAL; node++)
        workers_drain(rig->nodes[node].files->env.workers);
}

static void test_a_sweep_clears_only_what_nothing_names(void **state) {
    struct rig *rig = *state;
    struct node *buyer = &rig->nodes[BUYER];
    submit_big(rig);
    shell("mkdir in; cd in; seq 100000 | split -l 50 -a 3");
    const struct call *call = rig_submit(rig, "{'input': ['in'], 'output': ['out']}");
    struct result result = rig_run(rig, SELLER, call, 0, "mv in out; echo 1 >out/xaaa; seq 9999");
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    uint64_t all = rig_counters(rig, BUYER).kept_bytes;
    finish_sweep(rig, sweep_begin(buyer->files, FILES_GRACE_US));
    assert_int_equal(rig_counters(rig, BUYER).kept_bytes, all);

    struct sweep *sweep = sweep_begin(buyer->files, -SECOND_US);
    sweep_keep_package(sweep, &buyer->key, &call->terms.package);
    sweep_keep_result(sweep, &buyer->key, &result);
    finish_sweep(rig, sweep);
    assert_int_equal(rig_counters(rig, BUYER).kept_bytes, all - BIG);
    assert_true(rig_export(rig, &result, "got", &(struct export_counts){0}, NULL));
    shell("diff -r work/out got/1/files/out");
    assert_false(rig_fetch(rig, RIVAL, BUYER, call, 0).failed);

    finish_sweep(rig, sweep_begin(buyer->files, -SECOND_US));
    shell("[ -z \"$(find buyer -name log -prune -o -type f -print)\" ]");
}

static void ignore_collected(void *owner, ticket number, enum collect_status status,
                             const struct id *digest) {
    (void)owner, (void)number, (void)status, (void)digest;
}

static void test_a_copy_outlives_a_sweep_while_an_earlier_one_is_still_coming(void **state) {
    enum { CLOCK_TICKS_US = 30000 };
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    struct result slow = rig_run(rig, KEEPER, call, 0, "seq 9999");
    struct result quick = rig_run(rig, SELLER, call, 0, "seq 8888");
    rig->nodes[KEEPER].queued = FILES_QUEUE_BYTES + 1;
    struct collect_request request = {
        .kind = COLLECT_COPY, .from = LINK_TO(KEEPER), .call = call, .result = &slow};
    files_collect(rig->nodes[BUYER].files, 1, &request, NULL, ignore_collected, NULL);
    g_usleep(CLOCK_TICKS_US);
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &quick, NULL), COLLECTED);
    finish_sweep(rig, sweep_begin(rig->nodes[BUYER].files, 0));
    assert_int_equal(rig_counters(rig, BUYER).kept_bytes, quick.file_bytes);
}

static void test_a_sweep_spares_what_work_has_used_since_it_began(void **state) {
    struct rig *rig = *state;
    struct files *keeper = rig->nodes[KEEPER].files;
    rig->nodes[KEEPER].settings.keep_bytes = BIG + MIB;
    files_configure(keeper, &rig->nodes[KEEPER].settings);
    const struct call *call = submit_big(rig);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    assert_true(files_room_is_short(keeper));

    /* No sweep names the package, as if its row came too late. */
    struct sweep *sweep = sweep_begin(keeper, FILES_GRACE_US);
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    finish_sweep(rig, sweep);
    assert_int_equal(rig_counters(rig, KEEPER).kept_for_others_bytes, BIG);

    struct outcome_note note = {0};
    struct task_files *run = rig_start_fetch(rig, KEEPER, BUYER, call, 0, &note);
    rig_wait(rig, &note.done);
    finish_sweep(rig, sweep_begin(keeper, FILES_GRACE_US));
    assert_int_equal(rig_counters(rig, KEEPER).kept_for_others_bytes, BIG);

    task_files_free(run);
    finish_sweep(rig, sweep_begin(keeper, FILES_GRACE_US));
    assert_int_equal(rig_counters(rig, KEEPER).kept_for_others_bytes, 0);
}

static void test_a_result_made_here_uses_the_quota_only_once_it_is_kept_here(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    struct result result = rig_run(rig, KEEPER, call, 0, "seq 9999");
    assert_int_equal(rig_counters(rig, KEEPER).kept_bytes, result.file_bytes);
    assert_int_equal(rig_counters(rig, KEEPER).kept_for_others_bytes, 0);
    assert_int_equal(rig_collect(rig, KEEPER, SELLER, call, &result, NULL), COLLECTED);
    assert_int_equal(rig_counters(rig, KEEPER).bytes_received, 0);
    assert_int_equal(rig_counters(rig, KEEPER).kept_bytes, result.file_bytes);
    assert_int_equal(rig_counters(rig, KEEPER).kept_for_others_bytes, result.file_bytes);
}

static ssize_t read_live(void *context, const struct id *job, uint32_t run, enum stream stream,
                         uint64_t offset, uint8_t *buffer, size_t capacity) {
    (void)context, (void)job;
    const char *text = stream == STREAM_OUT ? "so far" : "";
    return run == 1 ? (ssize_t)g_strlcpy((char *)buffer, text + offset, capacity) : -1;
}

static void on_peeked(void *owner, bool running, struct bytes bytes) {
    struct outcome_note *note = owner;
    *note = (struct outcome_note){.done = true, .failed = !running};
    if (bytes.size > 0)
        memcpy(note->message, bytes.data, bytes.size);
}

static struct outcome_note peek(struct rig *rig, int node, const struct call *call, uint32_t run) {
    struct outcome_note note = {0};
    files_peek(rig->nodes[node].files, &call->id, run, STREAM_OUT, 3, on_peeked, &note);
    rig_wait(rig, &note.done);
    return note;
}

static void test_live_output_comes_through_the_keeper_and_only_to_the_buyer(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    files_set_runner(rig->nodes[SELLER].files, &(struct files_runner){.read_live = read_live},
                     NULL);
    rig->nodes[BUYER].seat_link = rig->nodes[RIVAL].seat_link = LINK_TO(KEEPER);
    rig->nodes[KEEPER].seat_link = LINK_TO(SELLER);
    rig->nodes[SELLER].seat_link = LINK_TO(KEEPER);
    rig->nodes[KEEPER].grants[SELLER] = FILES_ACCESS_RESULTS;
    struct outcome_note seen = peek(rig, BUYER, call, 1);
    assert_string_equal(seen.message, "far");
    assert_true(peek(rig, BUYER, call, 2).failed);
    assert_true(peek(rig, RIVAL, call, 1).failed);
}

static void test_shutting_down_ends_what_is_in_progress(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_big(rig);
    rig->nodes[BUYER].queued = FILES_QUEUE_BYTES + 1;
    struct outcome_note note;
    struct task_files *task = rig_start_fetch(rig, SELLER, BUYER, call, 0, &note);
    files_shut_down(rig->nodes[SELLER].files);
    assert_true(note.done);
    assert_int_equal(note.code, FILES_ERROR_BROKEN);
    task_files_free(task);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_file_goes_to_a_seller_once),
        RIG_TEST(test_a_broken_transfer_resumes),
        RIG_TEST(test_others_carry_on_when_a_fetch_is_cancelled),
        RIG_TEST(test_a_bad_source_does_not_spoil_a_good_one),
        RIG_TEST(test_a_cached_file_damaged_by_a_crash_is_fetched_again),
        RIG_TEST(test_nothing_is_sent_while_the_link_is_busy),
        RIG_TEST(test_too_many_or_malformed_requests_end_the_link),
        RIG_TEST(test_a_seat_opens_the_inputs_and_nothing_else),
        RIG_TEST(test_a_call_cannot_borrow_or_misstate_a_package),
        RIG_TEST(test_a_keeper_stands_in_for_the_buyer),
        RIG_TEST(test_a_keeper_passes_on_inputs_that_are_still_coming),
        RIG_TEST(test_a_keeper_keeps_to_its_quota),
        RIG_TEST(test_the_cache_drops_what_was_used_longest_ago),
        RIG_TEST(test_a_sweep_clears_only_what_nothing_names),
        RIG_TEST(test_a_sweep_spares_what_work_has_used_since_it_began),
        RIG_TEST(test_a_result_made_here_uses_the_quota_only_once_it_is_kept_here),
        RIG_TEST(test_a_copy_outlives_a_sweep_while_an_earlier_one_is_still_coming),
        RIG_TEST(test_live_output_comes_through_the_keeper_and_only_to_the_buyer),
        RIG_TEST(test_shutting_down_ends_what_is_in_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
