#include "keeper/programs.h"

enum { PROGRAMS_MAX = 32 };

struct program {
    uint32_t number;
    struct work_model work;
};

void programs_clear(struct programs *programs) {
    g_clear_pointer(&programs->recent, g_array_unref);
}

uint32_t program_of(const struct call *call) {
    uint32_t buyer;
    memcpy(&buyer, &call->buyer, sizeof buyer);
    return buyer ^ (g_str_hash(call->terms.executable) * 257 + MAX(call->terms.resources.cpus, 1));
}

static struct program *find(const struct programs *programs, uint32_t number) {
    for (guint i = 0; programs->recent != NULL && i < programs->recent->len; i++)
        if (g_array_index(programs->recent, struct program, i).number == number)
            return &g_array_index(programs->recent, struct program, i);
    return NULL;
}

void programs_add_run(struct programs *programs, uint32_t program, double work_us) {
    if (programs->recent == NULL)
        programs->recent = g_array_new(false, false, sizeof(struct program));
    GArray *recent = programs->recent;
    struct program latest = {program, programs_work(programs, program)};
    work_model_add(&latest.work, work_us);
    const struct program *former = find(programs, program);
    if (former != NULL)
        g_array_remove_index(recent, former - (const struct program *)recent->data);
    else if (recent->len == PROGRAMS_MAX)
        g_array_set_size(recent, PROGRAMS_MAX - 1);
    g_array_prepend_val(recent, latest);
}

struct work_model programs_work(const struct programs *programs, uint32_t program) {
    const struct program *found = find(programs, program);
    return found != NULL ? found->work : (struct work_model){0};
}
