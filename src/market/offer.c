#include "market/offer.h"

#include "market/receipt.h"
#include "market/task_graph.h"

void advert_wire(struct wire *wire, struct advert *advert) {
    size_t section = wire_begin_section(wire);
    wire_address(wire, &advert->address);
    wire_u32(wire, &advert->epoch);
    wire_u32(wire, &advert->free_seats);
    wire_u32(wire, &advert->fewest_runners);
    wire_require(wire, advert->fewest_runners <= MAC_MAX);
    wire_micros(wire, &advert->age_us);
    wire_micros(wire, &advert->mean_run_us);
    wire_micros(wire, &advert->time_left_us);
    wire_bool(wire, &advert->unanswered);
    advert->least_grade = (uint32_t)wire_number(wire, advert->least_grade, GRADE_MAX);
    wire_bool(wire, &advert->only_queued);
    wire_bool(wire, &advert->own_inputs);
    priority_wire(wire, &advert->priority);
    wire_micros(wire, &advert->longest_run_us);
    wire_micros(wire, &advert->work_us);
    wire_end_section(wire, section);
}

void offer_wire(struct wire *wire, struct offer *offer) {
    wire_bytes(wire, &offer->call, CALL_BYTES_MAX);
    wire_bytes(wire, &offer->delegation, DELEGATION_BYTES_MAX);
    advert_wire(wire, &offer->advert);
}
