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
    wire_require(wire, terms->task_count >= 1 && terms->task_count <= JOB_TASKS_MAX &&
                           terms->retries <= RETRIES_MAX);
    seller_terms_wire(wire, terms);
    if (wire_has_more(wire))
        terms->dependence = wire_choice(wire, terms->dependence, DEPENDENCE_COUNT);
    if (terms->dependence != DEPENDS_ON_NOTHING)
        wire_id(wire, &terms->prerequisites);
    wire_skip_rest(wire);
}

bool call_read(struct bytes encoded, struct public_key *buyer, struct terms *terms) {
    struct wire wire = signed_reader(encoded);
    uint64_t nonce = 0;
    *terms = (struct terms){0};
    signed_part_wire(&wire, buyer, &nonce, terms);
    return wire_complete(&wire) && encoded.size <= CALL_BYTES_MAX;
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
    env->crypto->hash(env->context, call->encoded, &call->id);
    return call;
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
    return signed_by(env->crypto, env->context, call->encoded, &call->buyer);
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

uint32_t terms_winners_max(const struct terms *terms) {
    return terms->award == AWARD_ALL ? terms->mac : terms->award_count;
}

uint64_t terms_budget(const struct terms *terms) {
    return (uint64_t)terms->reward * terms_winners_max(terms) * terms->task_count;
}

void call_kind(struct env *env, const struct call *call, struct id *kind) {
    uint8_t buffer[CALL_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    struct call fields = *call;
    /* Rounded, or every job with a relative deadline would be a kind of its own. */
    fields.terms.deadline_wall_us = (call->terms.deadline_wall_us + MINUTE_US - 1) / MINUTE_US;
    wire_key(&wire, &fields.buyer);
    seller_terms_wire(&wire, &fields.terms);
    env->crypto->hash(env->context, wire_so_far(&wire), kind);
}
