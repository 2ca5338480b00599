#include "tests/simulation/input_audit.h"

#include "emulator/virtual/cache.h"
#include "emulator/virtual/downloads.h"
#include "market/message.h"

struct holding {
    const struct node *node;
    struct id job, blob;
};

struct seating {
    struct id job;
    uint32_t node;
};

struct input_audit {
    struct testnet *testnet;
    struct audit *audit;
    GArray *holdings;  /* Of blobs that have several chunks or a URL. */
    GHashTable *seats; /* Every struct seating so far. */
};

struct input_audit *input_audit_new(struct testnet *testnet, struct audit *audit) {
    struct input_audit *inputs = g_new(struct input_audit, 1);
    *inputs = (struct input_audit){
        .testnet = testnet,
        .audit = audit,
        .holdings = g_array_new(false, false, sizeof(struct holding)),
        .seats = byte_set_new(),
    };
    return inputs;
}

void input_audit_free(struct input_audit *inputs) {
    g_array_unref(inputs->holdings);
    g_hash_table_unref(inputs->seats);
    g_free(inputs);
}

void input_audit_delivered(struct input_audit *inputs, uint32_t to, struct bytes on_link) {
    struct message message;
    /* A keeper may seat itself before it has a row of the job. */
    bool seats = on_link.data[0] == MESSAGE_GRANT || on_link.data[0] == MESSAGE_HAND_OVER;
    if (seats && message_decode(on_link, &message))
        g_hash_table_add(inputs->seats,
                         g_bytes_new(&(struct seating){message.job, to}, sizeof(struct seating)));
}

/* A keeper seats itself with no message on a link. */
static bool was_seated(const struct input_audit *inputs, const struct node *node,
                       const struct id *job) {
    g_autoptr(GBytes) key =
        g_bytes_new(&(struct seating){*job, node->index}, sizeof(struct seating));
    return g_hash_table_contains(inputs->seats, key) || audit_book(inputs->audit, node, job);
}

static void expect_whole(struct input_audit *inputs, const struct node *node, const struct id *blob,
                         const char *claim) {
    if (!cache_is_whole(node, blob))
        audit_fail(inputs->audit, "node %u %s without every chunk right", node->index, claim);
}

void input_audit_run_starting(struct input_audit *inputs, const struct node *node,
                              const struct run_request *request) {
    const struct testnet *testnet = inputs->testnet;
    struct task_input listed[TASK_INPUTS_MAX];
    size_t count = testnet->hooks->inputs_of(testnet->owner, request->call, request->task, listed);
    for (size_t i = 0; i < count; i++)
        if (request->keeper != LINK_SELF || listed[i].from_url)
            expect_whole(inputs, node, &listed[i].blob.id, "starts a run");
}

void input_audit_serving(struct input_audit *inputs, const struct node *source,
                         const struct node *asker, const struct id *job) {
    if (!source->settings->swarm.uploads)
        audit_fail(inputs->audit, "node %u serves a seller despite its upload limit of 0",
                   source->index);
    if (!was_seated(inputs, asker, job))
        audit_fail(inputs->audit, "node %u serves node %u, which never had a seat of the job",
                   source->index, asker->index);
}

void input_audit_fetched(struct input_audit *inputs, const struct node *node,
                         const struct fetched_input *input) {
    expect_whole(inputs, node, &input->blob.id, "ends a fetch");
    if (chunk_count(input->blob.size) > 1 || input->from_server)
        g_array_append_vals(inputs->holdings,
                            &(struct holding){node, input->call->id, input->blob.id}, 1);
}

uint32_t input_audit_probe(struct input_audit *inputs) {
    const struct testnet *testnet = inputs->testnet;
    uint32_t readers = 0;
    for (unsigned i = 0; i < inputs->holdings->len; i++) {
        const struct holding *held = &g_array_index(inputs->holdings, struct holding, i);
        for (uint32_t j = 0; held->node->peer && j < testnet->settings.node_count; j++) {
            const struct node *asker = &testnet->nodes[j];
            struct files_grant grant =
                peer_file_access(held->node->peer, LINK_NONE, &node_contact(asker)->key, &held->job,
                                 &held->blob, NULL);
            if (grant.access != FILES_ACCESS_BLOB)
                continue;
            input_audit_serving(inputs, held->node, asker, &held->job);
            readers++;
        }
    }
    return readers;
}

void input_audit_expect_none_since(struct input_audit *inputs, int64_t since_us) {
    for (uint32_t i = 0; i < inputs->testnet->settings.node_count; i++)
        if (downloads_oldest_us(&inputs->testnet->nodes[i]) < since_us)
            audit_fail(inputs->audit, "a fetch of node %u waits for ever", i);
}
