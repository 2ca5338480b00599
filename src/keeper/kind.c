#include "keeper/kind.h"

#include <assert.h>

void kinds_init(struct kinds *kinds, struct keeper_context *context) {
    *kinds = (struct kinds){
        .context = context,
        .by_id = g_tree_new_with_data(id_order, NULL),
        .by_news = g_tree_new_with_data(number_order, NULL),
    };
}

void kinds_clear(struct kinds *kinds) {
    g_tree_unref(kinds->by_id);
    g_tree_unref(kinds->by_news);
    programs_clear(&kinds->programs);
}

struct kind *kind_find(const struct kinds *kinds, const struct id *id) {
    return g_tree_lookup(kinds->by_id, id);
}

struct kind *kinds_add_step(struct kinds *kinds, const struct call *call, struct member *step) {
    struct id id;
    call_kind(kinds->context->env, call, &id);
    struct kind *kind = kind_find(kinds, &id);
    if (kind == NULL) {
        kind = g_malloc0(sizeof *kind + call->terms.mac * sizeof kind->levels[0]);
        kind->all = kinds;
        kind->id = id;
        call_family(kinds->context->env, call, &kind->family);
        kind->mac = call->terms.mac;
        kind->initial_seats = terms_initial_seats(&call->terms);
        kind->needs = call->terms.resources;
        kind->mac_auto = call->terms.mac_auto;
        kind->in_changed = member_of(kind);
        g_tree_insert(kinds->by_id, &kind->id, kind);
    }
    if (!kind_has_first_seat(kind))
        kind_note_answered(kind);
    kind->has_unlisted_step = true;
    member_lead(step, &kind->steps);
    return kind;
}

void kind_free(struct kind *kind) {
    assert(kind->steps.length == 0 && kind->free_seats == 0 && kind->taken_seats == 0);
    member_leave(&kind->in_changed);
    g_tree_remove(kind->all->by_news, GSIZE_TO_POINTER(kind->news));
    g_tree_remove(kind->all->by_id, &kind->id);
    g_free(kind);
}

void kind_touch(struct kind *kind) {
    member_join(&kind->in_changed, &kind->all->changed);
    context_flush_soon(kind->all->context);
}

void kind_flushed(struct kind *kind) {
    member_leave(&kind->in_changed);
    if (kind_seats_on_offer(kind) == 0)
        g_tree_remove(kind->all->by_news, GSIZE_TO_POINTER(kind->news));
}

void kind_has_news(struct kind *kind) {
    struct kinds *kinds = kind->all;
    g_tree_remove(kinds->by_news, GSIZE_TO_POINTER(kind->news));
    kind->news = ++kinds->news;
    g_tree_insert(kinds->by_news, GSIZE_TO_POINTER(kind->news), kind);
    kind_touch(kind);
}

void kind_note_answered(struct kind *kind) {
    kind->answered_us = env_now(kind->all->context->env);
}
