/* How long each program's tasks have lately taken. This is all that is known of a new job whose
 * buyer gave no estimate. A program is a buyer's executable on a given number of cores. */
#pragma once

#include "keeper/work_model.h"
#include "market/call.h"

#include <glib.h>

/* Zeroed, it is empty. */
struct programs {
    GArray *recent; /* The one whose run ended last comes first. */
};

void programs_clear(struct programs *programs);
/* Stands for the call's program. Two that get the same number only spoil each other's figures. */
uint32_t program_of(const struct call *call);
void programs_add_run(struct programs *programs, uint32_t program, double work_us);
/* Empty if no run of it is remembered. */
struct work_model programs_work(const struct programs *programs, uint32_t program);
