#include "market/machine.h"

struct machine *machine_new(const struct vocabulary *vocabulary) {
    struct machine *machine = g_new(struct machine, 1);
    *machine = (struct machine){
        .vocabulary = vocabulary,
        .values = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .texts = g_string_chunk_new(1 << 12),
    };
    return machine;
}

void machine_free(struct machine *machine) {
    if (!machine)
        return;
    g_hash_table_unref(machine->values);
    g_string_chunk_free(machine->texts);
    g_free(machine);
}

void machine_add(struct machine *machine, const struct field *field, const char *value) {
    GPtrArray *values = g_hash_table_lookup(machine->values, field);
    if (!values || !field->many) {
        values = g_ptr_array_new();
        g_hash_table_insert(machine->values, (void *)field, values);
    }
    g_ptr_array_add(values, g_string_chunk_insert(machine->texts, value));
}

const GPtrArray *machine_values(const struct machine *machine, const struct field *field) {
    return g_hash_table_lookup(machine->values, field);
}
