#include "emulator/virtual/handles.h"

#include <glib.h>

/* The list of free slots counts from 1, so that 0 ends it. */
static uint32_t vacant_slot(struct handles *handles) {
    if (handles->first_free != 0) {
        uint32_t index = handles->first_free - 1;
        handles->first_free = handles->slots[index].next_free;
        return index;
    }
    if (handles->count == handles->capacity) {
        handles->capacity = MAX(64, 2 * handles->capacity);
        handles->slots = g_renew(struct handle_slot, handles->slots, handles->capacity);
    }
    handles->slots[handles->count].generation = 1;
    return handles->count++;
}

uint64_t handles_add(struct handles *handles, void *object) {
    uint32_t index = vacant_slot(handles);
    handles->slots[index].object = object;
    return (uint64_t)handles->slots[index].generation << 32 | index;
}

void *handles_take(struct handles *handles, uint64_t handle) {
    void *object = handles_get(handles, handle);
    if (!object)
        return NULL;
    struct handle_slot *slot = &handles->slots[(uint32_t)handle];
    slot->object = NULL;
    /* A slot that has used up its generations is never reused. */
    if (++slot->generation != UINT32_MAX) {
        slot->next_free = handles->first_free;
        handles->first_free = (uint32_t)handle + 1;
    }
    return object;
}

void handles_clear(struct handles *handles, void (*free_object)(void *object)) {
    for (uint32_t i = 0; i < handles->count; i++)
        if (handles->slots[i].object)
            free_object(handles->slots[i].object);
    g_free(handles->slots);
    *handles = (struct handles){0};
}
