#include "cli/handlers.h"
#include "cli/relay.h"

int command_logs(struct invocation *invocation) {
    const char *task = invocation->operands[1];
    struct watch watch = watch_of(invocation, invocation->operands[0]);
    struct relay relay =
        relay_of(&watch, flag_value(invocation, "follow") ? RELAY_FOLLOWED : RELAY_ENDED);
    bool relayed =
        task ? watch_step(&watch, WATCH_FOR_END, 0) && relay_task(&relay, task) : relay_job(&relay);
    long long total = task ? 1 : integer_at(json_object_get(watch.status, "tasks"), "total");
    long long open = total - relay.settled;
    if (relayed && open > 0 && !watch_finished(&watch))
        print_note("%s yet to end; --follow shows output as it is written",
                   count_phrase(open, "task").text);
    relay_clear(&relay);
    watch_clear(&watch);
    return EXIT_SUCCESS;
}
