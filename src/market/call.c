#include "market/call.h"

#include "base/signed.h"

#include <glib.h>

/* The terms that a seller decides on, and so the ones that make up a call's kind. Keepers and
 * sellers of different versions must compute the same kind, so nothing may be added here. */
static void seller_terms_wire(struct wire *wire, struct terms *terms) {
    wire_u32(wire, &terms->mac);
    terms->award = wire_choice(wire, terms->award, AWARD_RULE_COUNT);
    wire_u32(wire, &terms->award_count);
    wire_u32(wire, &terms->reward);
    wire_micros(wire, &terms->deadline_wall_us);
    wire_micros(wire, &terms->time_limit_us);
    wire_micros(wire, &terms->estimate_us);
    wire_bool(wire, &terms->network);
    wire_u32(wire, &terms->resources.cpus);
    wire_u32(wire, &terms->resources.gpus);
    wire_u64(wire, &terms->resources.ram_bytes);
    wire_u64(wire, &terms->resources.storage_bytes);
    wire_bytes(wire, &terms->requirements, REQUIREMENTS_BYTES_MAX);
    wire_require(wire, terms->award_count >= 1 && terms->award_count <= terms->mac &&
                           terms->mac <= MAC_MAX && terms->reward <= REWARD_MAX);
}

static void optional_terms_wire(struct wire *wire, struct terms *terms) {
    if (!wire_has_more(wire))
        return;
    terms->grace_us = (int64_t)wire_number(wire, (uint64_t)terms->grace_us, GRACE_MAX_US);
    wire_bool(wire, &terms->checkpoints);
    terms->stop_signal = (uint8_t)wire_number(wire, terms->stop_signal, STOP_SIGNAL_MAX);
    wire_bool(wire, &terms->mac_auto);
    wire_bool(wire, &terms->worker);
}

/* A step's reward and deadline are always the job's. */
static void step_terms_wire(struct wire *wire, struct terms *terms) {
    uint32_t reward = terms->reward;
    int64_t deadline_wall_us = terms->deadline_wall_us;
    terms->reward = 0;
    terms->deadline_wall_us = 0;
    wire_text(wire, terms->executable, sizeof terms->executable);
    terms->retries = (uint32_t)wire_number(wire, terms->retries, RETRIES_MAX);
    seller_terms_wire(wire, terms);
    optional_terms_wire(wire, terms);
    wire_skip_rest(wire);
    terms->reward = reward;
    terms->deadline_wall_us = deadline_wall_us;
}

struct bytes step_terms_encode(const struct terms *terms,
                               uint8_t buffer[static STEP_TERMS_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, STEP_TERMS_BYTES_MAX);
    struct terms fields = *terms;
    step_terms_wire(&wire, &fields);
    return wire_complete(&wire) ? wire_so_far(&wire) : (struct bytes){0};
}

bool step_terms_decode(struct bytes encoded, struct terms *terms) {
    struct wire wire = wire_reader(encoded);
    step_terms_wire(&wire, terms);
    return wire_complete(&wire);
}

static void workflow_terms_wire(struct wire *wire, struct terms *terms) {
    wire_u32(wire, &terms->step_count);
    terms->paid_results =
        (uint32_t)wire_number(wire, terms->paid_results, (uint64_t)terms->task_count * MAC_MAX);
    wire_bool(wire, &terms->has_temporaries);
    wire_require(wire, terms->step_count >= 1 && terms->step_count <= terms->task_count);
}

/* Older peers skip a field that is added at the end. If they must not run the job without it, the
 * call also requires a feature (requirements.h). */
static void signed_part_wire(struct wire *wire, struct public_key *buyer, uint64_t *nonce,
                             struct terms *terms) {
    wire_signed_kind(wire, SIGNED_CALL);
    wire_key(wire, buyer);
    wire_raw(wire, nonce, sizeof *nonce);
    wire_text(wire, terms->name, sizeof terms->name);
    wire_text(wire, terms->executable, sizeof terms->executable);
    wire_text(wire, terms->email, sizeof terms->email);
    wire_text(wire, terms->destination, sizeof terms->destination);
    wire_id(wire, &terms->package);
    wire_u64(wire, &terms->package_bytes);
    wire_u32(wire, &terms->task_count);
    wire_u32(wire, &terms->retries);
    if (wire->reading)
        terms->open = terms->task_count == 0;
    wire_require(wire, terms->open == (terms->task_count == 0) && terms->retries <= RETRIES_MAX);
    seller_terms_wire(wire, terms);
    if (wire_has_more(wire))
        terms->dependence = wire_choice(wire, terms->dependence, DEPENDENCE_COUNT);
    if (terms->dependence != DEPENDS_ON_NOTHING)
        wire_id(wire, &terms->prerequisites);
    bool is_workflow = terms->step_count > 0;
    if (wire_has_more(wire))
        wire_bool(wire, &is_workflow);
    if (is_workflow)
        workflow_terms_wire(wire, terms);
    wire_require(wire, terms->task_count <= (is_workflow ? WORKFLOW_TASKS_MAX : JOB_TASKS_MAX));
    optional_terms_wire(wire, terms);
    wire_skip_rest(wire);
}

static void step_prefix_wire(struct wire *wire, struct bytes *step_terms) {
    wire_signed_kind(wire, SIGNED_STEP_CALL);
    wire_bytes(wire, step_terms, STEP_TERMS_BYTES_MAX);
    wire_require(wire, step_terms->size > 0);
}

static void limits_prefix_wire(struct wire *wire, struct bytes *limits) {
    wire_signed_kind(wire, SIGNED_LIMITS_CALL);
    wire_bytes(wire, limits, STEP_LIMITS_BYTES_MAX);
    wire_require(wire, step_limits_read(*limits, &(struct step_limits){0}));
}

/* The job's own call: what follows any limits and step's terms. Empty if those are malformed. */
static struct bytes signed_part_of(struct bytes encoded, struct bytes *limits,
                                   struct bytes *step_terms) {
    struct wire wire = wire_reader(encoded);
    *limits = *step_terms = (struct bytes){0};
    if (wire_has_more(&wire) && encoded.data[0] == SIGNED_LIMITS_CALL)
        limits_prefix_wire(&wire, limits);
    if (wire_has_more(&wire) && encoded.data[wire.used] == SIGNED_STEP_CALL)
        step_prefix_wire(&wire, step_terms);
    return wire_has_more(&wire) ? (struct bytes){encoded.data + wire.used, encoded.size - wire.used}
                                : (struct bytes){0};
}

struct step_limits terms_limits(const struct terms *terms, uint32_t step) {
    return (struct step_limits){step, terms->resources.ram_bytes, terms->resources.storage_bytes,
                                terms->time_limit_us};
}

void terms_apply_limits(struct terms *terms, struct bytes limits) {
    struct step_limits change;
    if (limits.size == 0 || !step_limits_read(limits, &change))
        return;
    struct step_limits changed = step_limits_change(terms_limits(terms, 0), &change);
    terms->resources.ram_bytes = changed.ram_bytes;
    terms->resources.storage_bytes = changed.storage_bytes;
    terms->time_limit_us = changed.time_limit_us;
}

bool call_read(struct bytes encoded, struct public_key *buyer, struct terms *terms) {
    struct bytes limits, step_terms;
    struct wire wire = signed_reader(signed_part_of(encoded, &limits, &step_terms));
    uint64_t nonce = 0;
    *terms = (struct terms){0};
    signed_part_wire(&wire, buyer, &nonce, terms);
    bool good =
        wire_complete(&wire) && encoded.size <= CALL_BYTES_MAX &&
        (step_terms.size == 0 || (terms->step_count > 0 && step_terms_decode(step_terms, terms)));
    terms_apply_limits(terms, limits);
    return good;
}

const struct call *call_restore(struct env *env, struct bytes encoded) {
    if (encoded.size == 0 || encoded.size > CALL_BYTES_MAX)
        return NULL;
    struct call *call = g_rc_box_alloc(sizeof *call + encoded.size);
    call->encoded = (struct bytes){memcpy(call + 1, encoded.data, encoded.size), encoded.size};
    if (!call_read(call->encoded, &call->buyer, &call->terms)) {
        call_unref(call);
        return NULL;
    }
    env->crypto->hash(env->context, signed_part_of(call->encoded, &call->limits, &call->step_terms),
                      &call->id);
    return call;
}

static struct bytes write_step_call(const struct call *call, struct bytes step_terms,
                                    uint8_t buffer[static CALL_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, CALL_BYTES_MAX);
    step_prefix_wire(&wire, &step_terms);
    wire_raw(&wire, (void *)call->encoded.data, call->encoded.size);
    return wire_complete(&wire) ? wire_so_far(&wire) : (struct bytes){0};
}

bool call_has_room_for(const struct call *call, struct bytes step_terms) {
    uint8_t buffer[CALL_BYTES_MAX];
    return write_step_call(call, step_terms, buffer).size > 0;
}

const struct call *call_of_step(struct env *env, const struct call *call, struct bytes step_terms) {
    uint8_t buffer[CALL_BYTES_MAX];
    return call_restore(env, write_step_call(call, step_terms, buffer));
}

const struct call *call_with_limits(struct env *env, const struct call *call, struct bytes limits) {
    uint8_t buffer[CALL_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    limits_prefix_wire(&wire, &limits);
    wire_raw(&wire, (void *)call->encoded.data, call->encoded.size);
    return wire_complete(&wire) ? call_restore(env, wire_so_far(&wire)) : NULL;
}

bool call_has_room_for_limits(const struct call *call, struct bytes step_terms) {
    /* Each prefix has a kind and a length, and this version's statement has at most these bytes. */
    enum { PREFIX_BYTES = 3, LIMITS_BYTES = 1 + ID_BYTES + 5 + 3 * 10 + SIGNATURE_BYTES };
    return 2 * (size_t)PREFIX_BYTES + LIMITS_BYTES + step_terms.size + call->encoded.size <=
           CALL_BYTES_MAX;
}

const struct call *call_sign(struct env *env, const struct terms *terms) {
    uint8_t buffer[CALL_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    struct terms fields = *terms;
    uint64_t nonce = env->crypto->random(env->context);
    signed_part_wire(&wire, &env->key, &nonce, &fields);
    return call_restore(env, wire_sign(&wire, env));
}

bool call_is_signed(const struct env *env, const struct call *call) {
    struct bytes limits, step_terms;
    return signed_by(env->crypto, env->context, signed_part_of(call->encoded, &limits, &step_terms),
                     &call->buyer) &&
           (limits.size == 0 || step_limits_are_signed(env, limits, &call->id, &call->buyer));
}

const struct call *call_open(struct env *env, struct bytes encoded) {
    const struct call *call = call_restore(env, encoded);
    if (call == NULL || call_is_signed(env, call))
        return call;
    call_unref(call);
    return NULL;
}

const struct call *call_ref(const struct call *call) {
    return g_rc_box_acquire((void *)call);
}

void call_unref(const struct call *call) {
    if (call != NULL)
        g_rc_box_release((void *)call);
}

/* A task that uses the network may have effects outside, so it runs once. The award `all` pays
 * every seat, so it wants them all. */
void terms_set_auto_mac(struct terms *terms) {
    terms->mac = MAX(terms->network ? 1 : MAC_DEFAULT, terms->award_count);
    terms->mac_auto = terms->award != AWARD_ALL;
}

uint32_t terms_winners_max(const struct terms *terms) {
    return terms->award == AWARD_ALL ? terms->mac : terms->award_count;
}

uint64_t terms_cost(const struct terms *terms) {
    return (uint64_t)terms->reward * (terms->step_count > 0
                                          ? terms->paid_results
                                          : terms_winners_max(terms) * terms->task_count);
}

uint64_t terms_budget(const struct terms *terms) {
    return terms_cost(terms) * (terms->has_temporaries ? REMAKE_BUDGET_FACTOR : 1);
}

uint64_t terms_budget_with(const struct terms *terms, uint32_t added_tasks) {
    return terms->open ? (uint64_t)terms->reward * terms_winners_max(terms) * added_tasks
                       : terms_budget(terms);
}

void call_kind(struct env *env, const struct call *call, struct id *kind) {
    uint8_t buffer[CALL_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    struct call fields = *call;
    /* Rounded, or every job with a relative deadline would be a kind of its own. */
    fields.terms.deadline_wall_us = (call->terms.deadline_wall_us + MINUTE_US - 1) / MINUTE_US;
    wire_key(&wire, &fields.buyer);
    seller_terms_wire(&wire, &fields.terms);
    wire_bool(&wire, &fields.terms.mac_auto);
    env->crypto->hash(env->context, wire_so_far(&wire), kind);
}
