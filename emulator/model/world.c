#include "emulator/model/world.h"

void world_fail(struct world *world, const char *format, ...) {
    events_stop(&world->events);
    if (world->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    world->failure = g_error_new_valist(EMULATOR_ERROR, EMULATOR_ERROR_INPUT, format, arguments);
    va_end(arguments);
    g_prefix_error(&world->failure, "at %.6f s with seed %" G_GUINT64_FORMAT ": ",
                   seconds_of(world_now(world)), world->seed);
}
