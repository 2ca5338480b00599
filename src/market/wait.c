#include "market/wait.h"

bool wait_reason_equal(const struct wait_reason *a, const struct wait_reason *b) {
    for (size_t i = 0; i < WAIT_LACKS_MAX; i++)
        if (a->lacks[i].sellers != b->lacks[i].sellers ||
            !lack_equal(&a->lacks[i].lack, &b->lacks[i].lack))
            return false;
    return a->cause == b->cause && a->outcome == b->outcome && a->code == b->code &&
           a->decliners == b->decliners && strcmp(a->detail, b->detail) == 0;
}

void lack_wire(struct wire *wire, struct lack *lack) {
    unsigned kind = wire_open_choice(wire, lack->kind, LACK_KIND_COUNT);
    lack->kind = kind < LACK_KIND_COUNT ? kind : LACK_OTHER;
    wire_u64(wire, &lack->amount);
}

void wait_reason_wire(struct wire *wire, struct wait_reason *reason) {
    unsigned cause = wire_open_choice(wire, reason->cause, WAIT_CAUSE_COUNT);
    reason->cause = cause < WAIT_CAUSE_COUNT ? cause : WAIT_OTHER;
    if (reason->cause == WAIT_NONE)
        return;
    size_t section = wire_begin_section(wire);
    reason->outcome = wire_choice(wire, reason->outcome, OUTCOME_COUNT);
    wire_u32(wire, &reason->code);
    wire_text(wire, reason->detail, sizeof reason->detail);
    wire_u32(wire, &reason->decliners);
    for (size_t i = 0; i < WAIT_LACKS_MAX; i++) {
        wire_u32(wire, &reason->lacks[i].sellers);
        lack_wire(wire, &reason->lacks[i].lack);
    }
    wire_end_section(wire, section);
}
