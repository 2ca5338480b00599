#include "cli/handlers.h"
#include "cli/relay.h"

static void note_open_tasks(const struct output_relay *relay, bool only_one) {
    const json_t *tasks = json_object_get(relay->watch->status, "tasks");
    long long open =
        only_one ? 1 - relay->settled : integer_at(tasks, "queued") + integer_at(tasks, "running");
    if (open > 0 && relay->mode == RELAY_ENDED && !watch_finished(relay->watch))
        print_note("%s yet to end; --follow shows output as it is written",
                   count_phrase(open, "task").text);
}

int command_logs(struct invocation *invocation) {
    const char *task = invocation->operands[1];
    bool follow = flag_value(invocation, "follow"), only_failed = flag_value(invocation, "failed");
    if (only_failed && (follow || task))
        return fail_usage(invocation, "--failed goes with neither --follow nor a TASK");
    struct watch watch = watch_of(invocation, invocation->operands[0]);
    struct output_relay relay = relay_of(&watch, follow ? RELAY_FOLLOWED : RELAY_ENDED);
    watch.terminal &= follow && !invocation->json;
    relay.only_failed = only_failed;
    relay.json = invocation->json;
    bool relayed =
        task ? watch_step(&watch, WATCH_FOR_END, 0) && relay_task(&relay, task) : relay_job(&relay);
    if (relayed && relay.json)
        print_json_end(relay.items);
    if (relayed && !only_failed)
        note_open_tasks(&relay, task != NULL);
    relay_clear(&relay);
    watch_clear(&watch);
    return EXIT_SUCCESS;
}
