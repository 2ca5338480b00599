#include "buyer/agent.h"

#define LINGER_US MINUTE_US
/* A keeper hangs up on a link with too many questions waiting, so a new link's come in batches. */
#define BATCH_GAP_US (100 * MILLISECOND_US)
/* A former keeper that comes back spends the buyer's credits until it is told to stop. */
#define REDIAL_MAX_US (10 * MINUTE_US)

enum { BATCH_DEALINGS = 512, REDIALS_PER_ABSENCE = 60 };

static void on_message(void *owner, const struct message *message) {
    struct agent *agent = owner;
    const struct dealing *dealing = dealing_find(agent->buyer, &message->job);
    if (dealing != NULL && dealing->agent == agent)
        dealing->handlers->on_message(dealing->owner, message);
}

static void speak_of_batch(void *owner) {
    struct agent *agent = owner;
    for (uint32_t i = 0; i < BATCH_DEALINGS && agent->unspoken.head != NULL; i++)
        dealing_speak(agent->unspoken.head->data);
    if (agent->unspoken.head != NULL)
        timer_start(agent->buyer->outbox->env, &agent->next_batch, BATCH_GAP_US);
}

static void on_open(void *owner) {
    struct agent *agent = owner;
    EACH_MEMBER (struct dealing, dealing, &agent->dealings)
        member_join(&dealing->in_unspoken, &agent->unspoken);
    agent->has_spoken = true;
    speak_of_batch(agent);
}

static void review_absence(struct agent *agent) {
    EACH_MEMBER (const struct dealing, dealing, &agent->dealings)
        if (dealing->handlers->on_absent == NULL)
            return;
    int64_t absent_us = env_now(agent->buyer->outbox->env) - agent->absent_since_us;
    agent->link.redial_slow_us = MIN(absent_us / REDIALS_PER_ABSENCE, REDIAL_MAX_US);
    EACH_MEMBER (const struct dealing, dealing, &agent->dealings)
        dealing->handlers->on_absent(dealing->owner, absent_us);
}

static void seek_afresh(struct agent *agent) {
    if (agent->link.redial_slow_us > 0)
        keeper_link_hint(&agent->link, &agent->link.keeper.address);
    agent->link.redial_slow_us = 0;
    agent->absent_since_us = env_now(agent->buyer->outbox->env);
}

static void on_down(void *owner) {
    struct agent *agent = owner;
    if (!agent->has_spoken) { /* It could not be dialled, so nothing was under way. */
        review_absence(agent);
        return;
    }
    agent->has_spoken = false;
    seek_afresh(agent);
    EACH_MEMBER (const struct dealing, dealing, &agent->dealings)
        dealing->handlers->on_down(dealing->owner);
}

static bool is_needed(void *owner) {
    return ((struct agent *)owner)->dealings.length > 0;
}

void agent_free(void *owner) {
    struct agent *agent = owner;
    EACH_MEMBER (const struct dealing, dealing, &agent->dealings)
        dealing->handlers->free(dealing->owner);
    timer_stop(agent->buyer->outbox->env, &agent->next_batch);
    keeper_link_clear(&agent->link);
    member_leave(&agent->in_buyer);
    g_free(agent);
}

static struct agent *agent_get(struct buyer *buyer, const struct public_key *keeper,
                               const struct address *address) {
    static const struct keeper_link_listener listener = {on_open, on_message, on_down, is_needed,
                                                         agent_free};
    struct keeper_link *line = keeper_link_to(buyer->outbox, &listener, keeper);
    if (line != NULL)
        return line->owner;
    struct agent *agent = g_new0(struct agent, 1);
    agent->buyer = buyer;
    agent->in_buyer = member_of(agent);
    agent->next_batch = timer_of(speak_of_batch, agent);
    member_join(&agent->in_buyer, &buyer->agents);
    keeper_link_init(&agent->link, buyer->outbox, keeper, address, LINGER_US, &listener, agent);
    return agent;
}

void dealing_init(struct dealing *dealing, struct buyer *buyer, const struct call *call,
                  const struct public_key *keeper, const struct address *address,
                  const struct dealing_handlers *handlers, void *owner) {
    *dealing = (struct dealing){
        .agent = agent_get(buyer, keeper, address),
        .call = call,
        .handlers = handlers,
        .owner = owner,
        .in_agent = member_of(dealing),
        .in_unspoken = member_of(dealing),
    };
    member_join(&dealing->in_agent, &dealing->agent->dealings);
    g_tree_insert(buyer->dealings, (void *)&call->id, dealing);
    seek_afresh(dealing->agent);
}

void dealing_clear(struct dealing *dealing) {
    member_leave(&dealing->in_agent);
    member_leave(&dealing->in_unspoken);
    g_tree_remove(dealing->agent->buyer->dealings, &dealing->call->id);
    call_unref(dealing->call);
}

struct dealing *dealing_find(const struct buyer *buyer, const struct id *job) {
    return g_tree_lookup(buyer->dealings, job);
}

void dealing_speak(struct dealing *dealing) {
    member_leave(&dealing->in_unspoken);
    dealing->handlers->speak(dealing->owner);
}

void dealing_send(struct dealing *dealing, struct message message) {
    message.job = dealing->call->id;
    keeper_link_send(&dealing->agent->link, &message);
}

static bool accepts_receipt(const struct dealing *dealing, const struct run_row *run) {
    const struct env *env = dealing_outbox(dealing)->env;
    struct receipt receipt;
    return receipt_verify(env->crypto, env->context, run->receipt, &receipt) &&
           receipt_pays(&receipt, dealing->call, run->task, run->run, &run->seller) &&
           public_key_equal(&receipt.keeper, &dealing->agent->link.keeper.key);
}

bool dealing_accepts_change(const struct dealing *dealing, const struct row *change) {
    const struct id *job = change->kind == ROW_TASK ? &change->task.job : &change->run.job;
    uint32_t task = change->kind == ROW_TASK ? change->task.task : change->run.task;
    return id_equal(job, &dealing->call->id) && task < dealing->call->terms.task_count &&
           (change->kind == ROW_TASK || change->run.receipt.size == 0 ||
            accepts_receipt(dealing, &change->run));
}
