#include "market/result.h"

void result_wire(struct wire *wire, struct result *result) {
    result->outcome = wire_choice(wire, result->outcome, OUTCOME_COUNT);
    wire_u32(wire, &result->code);
    wire_text(wire, result->detail, sizeof result->detail);
    wire_micros(wire, &result->run_us);
    wire_micros(wire, &result->cpu_us);
    wire_u64(wire, &result->peak_memory_bytes);
    wire_u64(wire, &result->file_bytes);
    wire_bytes(wire, &result->manifest, MANIFEST_BYTES_MAX);
}

void result_tail_wire(struct wire *wire, struct result *result) {
    if (!wire_has_more(wire))
        return;
    wire_u64(wire, &result->held_bytes);
    wire_u64(wire, &result->made);
    wire_bool(wire, &result->has_checkpoint);
}
