/* Blobs that travel chunk by chunk: resuming, passing on, and waiting for what is on its way. */
#include "tests/files/rig.h"

#include "files/parts.h"
#include "files/store/chunk_hashes.h"
#include "files/store/disk.h"
#include "files/store/hash.h"
#include "files/transfer/blob_reader.h"
#include "files/transfer/partial_blob.h"
#include "files/transfer/retrieval.h"

#include <event2/buffer.h>
#include <event2/event.h>

enum { CHUNK = CHUNK_BYTES_MIN, CHUNKS = 40, SIZE = (CHUNKS - 1) * CHUNK + 5 };

#define RUN_UNTIL(rig, condition)                                                                  \
    while (!(condition))                                                                           \
    event_base_loop((rig)->base, EVLOOP_ONCE)

static const struct call *submit_data(struct rig *rig, size_t size) {
    rig_write_noise(rig, "data", size);
    return rig_submit(rig, "{'input': ['data']}");
}

static GBytes *read_data(void) {
    char *content = NULL;
    size_t size;
    assert_true(g_file_get_contents("data", &content, &size, NULL));
    return g_bytes_new_take(content, size);
}

static struct blob data_blob(void) {
    g_autoptr(GBytes) data = read_data();
    return (struct blob){hash_of(bytes_of(data)), g_bytes_get_size(data)};
}

static void assert_data_arrives(struct rig *rig, const struct call *call) {
    assert_int_equal(rig_run(rig, SELLER, call, 0, "cmp data ../data").code, 0);
}

struct heard {
    bool done;
    enum reply_status status;
    struct id digest; /* Of the payload. */
};

static void on_answer(void *owner, enum reply_status status, struct evbuffer *payload) {
    struct heard *answer = owner;
    *answer = (struct heard){.done = true, .status = status};
    if (payload)
        answer->digest =
            hash_of((struct bytes){evbuffer_pullup(payload, -1), evbuffer_get_length(payload)});
}

/* The rival asks. A chunk that it gets must be right. */
static enum reply_status ask(struct rig *rig, int node, const struct call *call,
                             enum frame_kind kind, uint32_t index) {
    struct frame request = {.kind = kind, .job = call->id, .blob = data_blob(), .index = index};
    struct heard answer = {0};
    transfer_client_ask(rig->nodes[RIVAL].files->client, LINK_TO(node), &request, on_answer,
                        &answer);
    rig_wait(rig, &answer.done);
    if (kind == FRAME_CHUNK && answer.status == REPLY_OK) {
        g_autoptr(GBytes) data = read_data();
        struct id right =
            hash_of((struct bytes){bytes_of(data).data + chunk_offset(request.blob.size, index),
                                   chunk_size(request.blob.size, index)});
        assert_true(id_equal(&answer.digest, &right));
    }
    return answer.status;
}

/* Lets `node` get some chunks of the buyer's data, and then no more. */
static void stall_buyer_in_mid_transfer(struct rig *rig, int node, const struct call *call) {
    struct blob blob = data_blob();
    struct blob_key key = {call->buyer, blob.id};
    const struct blob_download *download;
    RUN_UNTIL(rig, rig_counters(rig, BUYER).bytes_sent > 0);
    rig->nodes[BUYER].queued = FILES_QUEUE_BYTES + 1;
    RUN_UNTIL(rig,
              (download = downloader_find(rig->nodes[node].files->downloader, &key, SIZE)) &&
                  download_progress(download).done_bytes == rig_counters(rig, BUYER).bytes_sent);
    assert_false(download_has_chunk(download, CHUNKS - 1));
}

static void test_a_small_blob_costs_one_request(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, CHUNK);
    rig->nodes[SELLER].frames_left = 2; /* The other is for the package's head. */
    assert_data_arrives(rig, call);
}

static void test_only_the_chunks_that_are_lacking_or_damaged_are_fetched_again(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    assert_data_arrives(rig, call);
    shell("file=$(echo seller/files/cache/*); chmod u+w $file; echo more >>$file\n"
          "fallocate --punch-hole --offset 128KiB --length 128KiB $file\n"
          "echo damage | dd of=$file bs=64K seek=20 conv=notrunc status=none");
    rig_restart(rig, SELLER);
    assert_data_arrives(rig, call);
    assert_int_equal(rig_counters(rig, SELLER).bytes_received, 3 * CHUNK);
}

static bool write_chunk(struct partial_blob *partial, uint32_t chunk, const uint8_t *content) {
    struct evbuffer *buffer = evbuffer_new();
    evbuffer_add(buffer, content, chunk_size(SIZE, chunk));
    CLOSING int file = -1;
    bool written = partial_blob_write(partial, chunk, buffer, &file, NULL);
    evbuffer_free(buffer);
    return written;
}

static void test_chunks_are_stored_in_any_order_and_a_wrong_one_damages_nothing(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    g_autoptr(GBytes) data = read_data();
    struct blob blob = data_blob();
    g_autoptr(GBytes) hashes = blobs_hashes(&rig->nodes[BUYER].files->blobs,
                                            &(struct blob_key){call->buyer, blob.id}, SIZE, NULL);
    struct partial_blob partial = {
        .blobs = &rig->nodes[SELLER].files->blobs, .name = "copy", .blob = blob, .hashes = hashes};
    for (uint32_t chunk = CHUNKS; chunk-- > 0;)
        assert_true(write_chunk(&partial, chunk, bytes_of(data).data + (size_t)chunk * CHUNK));
    assert_false(write_chunk(&partial, 1, bytes_of(data).data));
    assert_false(write_chunk(&partial, CHUNKS - 1, bytes_of(data).data));
    shell("cmp data seller/files/cache/copy");
}

static void test_a_partner_gets_checked_chunks_and_nothing_else(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    rig->nodes[SELLER].grants[RIVAL] = FILES_ACCESS_BLOB;
    struct outcome_note note;
    struct task_files *task = rig_start_fetch(rig, SELLER, BUYER, call, 0, &note);
    stall_buyer_in_mid_transfer(rig, SELLER, call);
    assert_int_equal(ask(rig, SELLER, call, FRAME_HASHES, 0), REPLY_OK);
    assert_int_equal(ask(rig, SELLER, call, FRAME_CHUNK, 0), REPLY_OK);
    assert_int_equal(ask(rig, SELLER, call, FRAME_CHUNK, CHUNKS - 1), REPLY_MISSING);
    assert_int_equal(ask(rig, SELLER, call, FRAME_HEAD, 0), REPLY_REFUSED);
    assert_int_equal(ask(rig, SELLER, call, FRAME_PEEK, 0), REPLY_REFUSED);
    assert_int_equal(rig_counters(rig, SELLER).bytes_given, CHUNK);

    rig->nodes[BUYER].queued = 0;
    files_on_drained(rig->nodes[BUYER].files, LINK_TO(SELLER));
    rig_wait(rig, &note.done);
    task_files_free(task);
    assert_int_equal(ask(rig, SELLER, call, FRAME_CHUNK, CHUNKS - 1), REPLY_OK);
    rig_restart(rig, SELLER); /* The cache is not synced, so it has to be checked again. */
    assert_int_equal(ask(rig, SELLER, call, FRAME_CHUNK, 0), REPLY_MISSING);
}

static void test_under_an_upload_limit_a_chunk_comes_in_parts(void **state) {
    struct rig *rig = *state;
    struct node *buyer = &rig->nodes[BUYER];
    const struct call *call = submit_data(rig, SIZE);
    buyer->grants[RIVAL] = FILES_ACCESS_BLOB;
    buyer->settings.upload_bytes_per_s = (uint64_t)5 * CHUNK;
    files_configure(buyer->files, &buyer->settings);
    int64_t began_us = g_get_monotonic_time();
    for (uint32_t chunk = 0; chunk < 2; chunk++)
        assert_int_equal(ask(rig, BUYER, call, FRAME_CHUNK, chunk), REPLY_OK);
    assert_true(g_get_monotonic_time() - began_us > 200 * MILLISECOND_US);
    assert_int_equal(buyer->frames_left, -1 - 2 * CHUNK / PART_BYTES);
}

/* As if the buyer had sent it. */
static bool offer_reply(struct rig *rig, int node, uint64_t number, enum reply_status status,
                        size_t size) {
    uint8_t header[FRAME_HEADER_BYTES_MAX];
    static const uint8_t zeros[CHUNK];
    struct wire wire = wire_writer(header, sizeof header);
    frame_wire(&wire, &(struct frame){.kind = FRAME_REPLY, .number = number, .status = status});
    struct evbuffer *frame = evbuffer_new();
    evbuffer_add(frame, header, wire.used);
    evbuffer_add(frame, zeros, size);
    bool accepted = files_on_frame(rig->nodes[node].files, LINK_TO(BUYER), frame);
    evbuffer_free(frame);
    return accepted;
}

static bool offer_part(struct rig *rig, size_t size) {
    return offer_reply(rig, RIVAL, 1, REPLY_PART, size);
}

static void test_a_seller_that_is_told_to_wait_asks_again(void **state) {
    struct rig *rig = *state;
    struct node *seller = &rig->nodes[SELLER];
    const struct call *call = submit_data(rig, SIZE);
    struct outcome_note note;
    struct task_files *task = rig_start_fetch(rig, SELLER, BUYER, call, 0, &note);
    stall_buyer_in_mid_transfer(rig, SELLER, call);
    int answered = -1 - rig->nodes[BUYER].frames_left;
    RUN_UNTIL(rig, -1 - seller->frames_left > answered);
    int frames_left = seller->frames_left;
    assert_true(offer_reply(rig, SELLER, -1 - frames_left, REPLY_LATER, 0)); /* To its latest. */
    assert_int_equal(seller->frames_left, frames_left - 1);

    rig->nodes[BUYER].queued = 0;
    files_on_drained(rig->nodes[BUYER].files, LINK_TO(SELLER));
    rig_wait(rig, &note.done);
    assert_string_equal(note.message, "");
    task_files_free(task);
    shell("cmp data seller/files/cache/*");
}

static void test_parts_cannot_keep_a_request_open_for_ever(void **state) {
    struct rig *rig = *state;
    struct transfer_client *client = rig->nodes[RIVAL].files->client;
    struct heard answer = {0};
    transfer_client_ask(client, LINK_TO(BUYER),
                        &(struct frame){.kind = FRAME_CHUNK, .blob.size = CHUNK}, on_answer,
                        &answer);
    assert_false(offer_part(rig, 0));
    assert_true(offer_part(rig, PART_BYTES));
    assert_false(offer_part(rig, PART_BYTES));
    transfer_client_forget(client, LINK_TO(BUYER), &answer);
}

static void test_an_extra_seat_gets_a_trickle_beside_a_first_seat(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    assert_int_equal(ask(rig, BUYER, call, FRAME_HEAD, 0), REPLY_OK); /* Loads the package. */
    rig->nodes[BUYER].spare_only[RIVAL] = true;
    struct frame request = {.kind = FRAME_CHUNK, .job = call->id, .blob = data_blob()};
    struct heard first = {0}, extra = {0};
    transfer_client_ask(rig->nodes[SELLER].files->client, LINK_TO(BUYER), &request, on_answer,
                        &first);
    transfer_client_ask(rig->nodes[RIVAL].files->client, LINK_TO(BUYER), &request, on_answer,
                        &extra);
    RUN_UNTIL(rig, first.done && extra.done);
    assert_true(extra.status == REPLY_OK && id_equal(&extra.digest, &first.digest));
    /* The head, the first seat's chunk, and the extra seat's in two parts. */
    assert_int_equal(rig->nodes[BUYER].frames_left, -1 - 4);
}

static void test_a_small_chunk_that_larger_ones_have_overtaken_is_still_sent(void **state) {
    struct rig *rig = *state;
    struct node *buyer = &rig->nodes[BUYER];
    const struct call *call = submit_data(rig, SIZE);
    assert_int_equal(ask(rig, BUYER, call, FRAME_HEAD, 0), REPLY_OK);
    static const uint32_t chunks[] = {CHUNKS - 1, 0, 1};
    struct heard heard[G_N_ELEMENTS(chunks)] = {0};
    buyer->queued = FILES_QUEUE_BYTES + 1; /* Only large chunks are read ahead now. */
    for (size_t i = 0; i < G_N_ELEMENTS(chunks); i++) {
        struct frame request = {
            .kind = FRAME_CHUNK, .job = call->id, .blob = data_blob(), .index = chunks[i]};
        transfer_client_ask(rig->nodes[RIVAL].files->client, LINK_TO(BUYER), &request, on_answer,
                            &heard[i]);
    }
    RUN_UNTIL(rig, blob_reader_bytes_held(buyer->files->reader) > 0);
    workers_drain(buyer->files->env.workers);
    assert_int_equal(blob_reader_bytes_held(buyer->files->reader), 2 * CHUNK);
    buyer->queued = 0;
    files_on_drained(buyer->files, LINK_TO(RIVAL));
    workers_drain(buyer->files->env.workers);
    assert_int_equal(rig_counters(rig, BUYER).bytes_sent, 2 * CHUNK + SIZE % CHUNK);
    RUN_UNTIL(rig, heard[0].done && heard[1].done && heard[2].done);
}

static void note_stored(void *owner) {
    (void)owner;
}

static void test_a_long_list_of_hashes_comes_in_pages(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    struct files *buyer = rig->nodes[BUYER].files, *rival = rig->nodes[RIVAL].files;
    struct blob blob = {{{1}}, (uint64_t)5 << 30};
    struct blob_key key = {call->buyer, blob.id};
    rig_write_noise(rig, "data", chunk_hashes_size(blob.size));
    g_autoptr(GBytes) hashes = read_data();
    assert_true(g_bytes_get_size(hashes) > (size_t)2 * HASH_PAGE_BYTES);
    blobs_remember_hashes(&buyer->blobs, &key, hashes);
    rig->nodes[BUYER].grants[RIVAL] = FILES_ACCESS_BLOB;

    struct outcome_note note = {0};
    struct download_order order = {
        .request = {FETCH_ALONE, LINK_TO(BUYER), call->id, call->buyer, blob},
        .cached = cache_hold(rival->cache, &key),
        .on_stored = note_stored,
        .done = rig_note,
        .owner = &note};
    struct blob_download *download = download_start(rival->downloader, &order);
    RUN_UNTIL(rig, downloader_find(rival->downloader, &key, blob.size));
    assert_true(g_bytes_equal(download_hashes(download), hashes));
    rig_wait(rig, &note.done);
    assert_contains(note.message, "does not have a file");
    cache_release(rival->cache, order.cached);
}

/* Returns once the seller has all that the keeper has got so far. */
static struct task_files *fetch_from_stalled_keeper(struct rig *rig, const struct call *call,
                                                    struct collecting *collecting,
                                                    struct outcome_note *note) {
    rig_start_collect(rig, KEEPER, BUYER, call, NULL, collecting);
    stall_buyer_in_mid_transfer(rig, KEEPER, call);
    struct task_files *task = rig_start_fetch(rig, SELLER, KEEPER, call, 0, note);
    RUN_UNTIL(rig, note->done || rig_counters(rig, SELLER).bytes_received ==
                                     rig_counters(rig, KEEPER).bytes_received);
    return task;
}

static void test_a_keeper_serves_what_it_is_still_collecting_once_that_comes(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    struct collecting collecting = {0};
    struct outcome_note note;
    struct task_files *task = fetch_from_stalled_keeper(rig, call, &collecting, &note);
    /* By the time that another peer has its answer, the seller has asked for more. */
    assert_int_equal(ask(rig, KEEPER, call, FRAME_CHUNK, 0), REPLY_OK);
    assert_false(note.done);

    rig->nodes[BUYER].queued = 0;
    files_on_drained(rig->nodes[BUYER].files, LINK_TO(KEEPER));
    RUN_UNTIL(rig, note.done && collecting.done);
    assert_string_equal(note.message, "");
    assert_int_equal(collecting.status, COLLECTED);
    task_files_free(task);
    shell("cmp data seller/files/cache/*");
}

static void test_a_job_that_its_keeper_still_collects_does_not_hold_up_another(void **state) {
    struct rig *rig = *state;
    rig_write_noise(rig, "other", (size_t)2 * SIZE);
    const struct call *other = rig_submit(rig, "{'input': ['other']}");
    /* By way of the rival, so that the keeper's window at the buyer stays small. */
    assert_int_equal(rig_collect(rig, RIVAL, BUYER, other, NULL, NULL), COLLECTED);
    assert_int_equal(rig_collect(rig, KEEPER, RIVAL, other, NULL, NULL), COLLECTED);
    rig_restart(rig, BUYER); /* For new counters. */
    rig_restart(rig, KEEPER);
    const struct call *call = submit_data(rig, SIZE);
    struct collecting collecting = {0};
    struct outcome_note note;
    struct task_files *task = fetch_from_stalled_keeper(rig, call, &collecting, &note);
    assert_false(rig_fetch(rig, SELLER, KEEPER, other, 0).failed);
    assert_false(note.done || collecting.done);

    rig->nodes[BUYER].queued = 0;
    files_on_drained(rig->nodes[BUYER].files, LINK_TO(KEEPER));
    RUN_UNTIL(rig, note.done && collecting.done);
    task_files_free(task);
}

static void test_a_stalled_collection_does_not_hold_up_a_blob_that_is_here(void **state) {
    struct rig *rig = *state;
    const struct call *call = submit_data(rig, SIZE);
    struct retrieval *stalled = retrieval_new(
        rig->nodes[BUYER].files->retriever,
        &(struct file_origin){.link = LINK_TO(KEEPER), .job = call->id, .buyer = call->buyer},
        true);
    rig->nodes[KEEPER].queued = FILES_QUEUE_BYTES + 1;
    for (uint8_t i = 0; i < UINT8_MAX; i++) /* More than it fetches at once. */
        retrieval_add(stalled, &(struct blob){{{i}}, 1});
    struct blob blob = data_blob();
    retrieval_add(stalled, &blob);
    struct outcome_note note = {0};
    retrieval_start(stalled, rig_note, &note);
    assert_int_equal(ask(rig, BUYER, call, FRAME_CHUNK, 0), REPLY_OK);
    assert_false(note.done);
    retrieval_free(stalled);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_small_blob_costs_one_request),
        RIG_TEST(test_only_the_chunks_that_are_lacking_or_damaged_are_fetched_again),
        RIG_TEST(test_chunks_are_stored_in_any_order_and_a_wrong_one_damages_nothing),
        RIG_TEST(test_a_partner_gets_checked_chunks_and_nothing_else),
        RIG_TEST(test_under_an_upload_limit_a_chunk_comes_in_parts),
        RIG_TEST(test_a_seller_that_is_told_to_wait_asks_again),
        RIG_TEST(test_parts_cannot_keep_a_request_open_for_ever),
        RIG_TEST(test_an_extra_seat_gets_a_trickle_beside_a_first_seat),
        RIG_TEST(test_a_small_chunk_that_larger_ones_have_overtaken_is_still_sent),
        RIG_TEST(test_a_long_list_of_hashes_comes_in_pages),
        RIG_TEST(test_a_keeper_serves_what_it_is_still_collecting_once_that_comes),
        RIG_TEST(test_a_job_that_its_keeper_still_collects_does_not_hold_up_another),
        RIG_TEST(test_a_stalled_collection_does_not_hold_up_a_blob_that_is_here),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
