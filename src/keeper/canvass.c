#include "keeper/canvass.h"

#include "keeper/bidder.h"
#include "keeper/offering.h"

#define REPLY_MIN_US (100 * MILLISECOND_US)
#define SILENCE_LIFE_US (10 * SECOND_US)
#define WILLING_LIFE_US (30 * SECOND_US)
#define WILLING_CHECK_US (5 * SECOND_US)
#define WAIT_MAX_US DAY_US /* A seller can say for ever that it will come. */
#define WAITING "a task failed on a seller with no good record here, so a busy one will try it too"

enum { ROUNDS = 3, ASKED_AT_ONCE = 16, WILLING_MAX = 2 * ASKED_AT_ONCE + 1 };

struct willing {
    struct public_key seller;
    int64_t until_us;
};

struct canvass {
    uint32_t rounds_left;
    int64_t round_ends_us;
    struct willing willing[WILLING_MAX];
};

void canvass_on_willing(struct kind *kind, const struct public_key *seller) {
    if (kind->canvass == NULL)
        return;
    struct willing *all = kind->canvass->willing, *place = all;
    for (uint32_t i = 1; i < WILLING_MAX && !public_key_equal(&place->seller, seller); i++)
        if (all[i].until_us < place->until_us || public_key_equal(&all[i].seller, seller))
            place = &all[i];
    *place = (struct willing){*seller, env_now(kind->keeper->env) + WILLING_LIFE_US};
}

static bool is_worth_awaiting(const struct task *task, const struct public_key *seller) {
    const struct keeper *keeper = task->job->keeper;
    const struct bidder *bidder = g_tree_lookup(keeper->bidders, seller);
    struct id id = env_peer_id(keeper->env, seller);
    return (bidder == NULL || bidder_handicap_us(bidder) == 0) && kept_task_admits(task, seller) &&
           !kept_job_bars(task->job, seller, &id);
}

static bool has_willing_seller(const struct canvass *canvass, const struct task *task) {
    for (uint32_t i = 0; i < WILLING_MAX; i++)
        if (canvass->willing[i].until_us > env_now(task->job->keeper->env) &&
            is_worth_awaiting(task, &canvass->willing[i].seller))
            return true;
    return false;
}

/* This and ask_contacts return whether any of those asked could take the task. */
static bool ask_linked(const struct task *task, const struct message *message) {
    struct keeper *keeper = task->job->keeper;
    bool any = false;
    for (uint32_t left = MIN(keeper->sessions.length, ASKED_AT_ONCE); left > 0; left--) {
        const struct session *session = members_rotate(&keeper->sessions);
        if (session->bidder != NULL && session->link != LINK_SELF) {
            keeper_reply(keeper, session, message);
            any |= is_worth_awaiting(task, &session->key);
        }
    }
    return any;
}

static void gather_contact(void *contacts, const struct dht_contact_view *view) {
    if (!view->failing)
        g_array_append_val(contacts, view->contact);
}

/* Each round goes on where the last left off. */
static bool ask_contacts(const struct task *task, const struct message *message, uint32_t round) {
    struct outbox *outbox = task->job->keeper->outbox;
    g_autoptr(GArray) contacts = g_array_new(FALSE, FALSE, sizeof(struct contact));
    if (dht_reach(outbox->dht) != DHT_UNREACHABLE)
        dht_visit_contacts(outbox->dht, gather_contact, contacts);
    bool any = false;
    for (uint32_t i = 0; i < MIN(contacts->len, ASKED_AT_ONCE); i++) {
        const struct contact *contact =
            &g_array_index(contacts, struct contact, (round * ASKED_AT_ONCE + i) % contacts->len);
        outbox_send_note(outbox, contact, message);
        any |= is_worth_awaiting(task, &contact->key);
    }
    return any;
}

static void start_round(struct canvass *canvass, const struct task *task) {
    struct keeper *keeper = task->job->keeper;
    struct message message = {.type = MESSAGE_CANVASS, .offer = kept_job_offer(task->job)};
    outbox_send(keeper->outbox, LINK_SELF, &message);
    bool any = ask_linked(task, &message);
    any |= ask_contacts(task, &message, --canvass->rounds_left);
    int64_t reply_us = MAX(REPLY_MIN_US, 2 * dht_round_trip_us(keeper->outbox->dht));
    /* This peer's own seller answers at once. */
    canvass->round_ends_us = env_now(keeper->env) + (any ? reply_us : MILLISECOND_US);
}

bool canvass_explains(const struct kept_job *job) {
    return g_str_has_prefix(job->row.progress.waiting, WAITING);
}

/* The wait can be long, so a user who has mistyped the command must be able to tell. */
static void explain(struct kept_job *job, const struct result *failure) {
    char why[WAITING_SIZE] = WAITING;
    if (failure->outcome == OUTCOME_NOT_FOUND)
        g_snprintf(why, sizeof why, WAITING " (the first said: command not found)");
    else if (failure->outcome == OUTCOME_EXITED && failure->code != 0)
        g_snprintf(why, sizeof why, WAITING " (the first said: exit status %u)", failure->code);
    kept_job_explain_standstill(job, why);
}

int64_t canvass_wait_us(const struct task *task, const struct result *failure) {
    struct kind *kind = task->job->kind;
    int64_t now_us = env_now(kind->keeper->env);
    if (now_us - task->wanting_us >= WAIT_MAX_US)
        return 0;
    if (kind->canvass == NULL) {
        kind->canvass = g_new0(struct canvass, 1);
        kind->canvass->rounds_left = ROUNDS;
    }
    struct canvass *canvass = kind->canvass;
    if (has_willing_seller(canvass, task)) {
        if (!canvass_explains(task->job))
            explain(task->job, failure);
        return WILLING_CHECK_US;
    }
    if (now_us >= canvass->round_ends_us + SILENCE_LIFE_US)
        canvass->rounds_left = ROUNDS;
    if (now_us >= canvass->round_ends_us && canvass->rounds_left > 0)
        start_round(canvass, task);
    return MAX(canvass->round_ends_us - now_us, 0);
}
