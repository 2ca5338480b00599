#include "cli/handlers.h"
#include "cli/relay.h"

static void note_open_tasks(const struct output_relay *relay, bool of_some) {
    const json_t *tasks = json_object_get(relay->watch->status, "tasks");
    long long open = integer_at(tasks, "queued") + integer_at(tasks, "running");
    if (relay->mode != RELAY_ENDED || watch_finished(relay->watch) ||
        (of_some ? relay->open : open) == 0)
        return;
    print_note("%s yet to end; --follow shows output as it is written",
               relay->step ? "some tasks are" : count_phrase(of_some ? 1 : open, "task").text);
}

static bool relay_named(struct invocation *invocation, struct output_relay *relay,
                        const char *name) {
    if (!watch_step(relay->watch, WATCH_FOR_END, 0))
        return false;
    if (integer_at(relay->watch->status, "step_count") > 0 && !strchr(name, '/'))
        relay->step = name;
    else if (relay->only_failed)
        return !fail_usage(invocation, "--failed goes with a job or a STEP, but not with a TASK");
    if (!(relay->step ? relay_job(relay) : relay_task(relay, name)))
        return false;
    if (!relay->json && strcmp(text_at(relay->failed, "state"), "skipped") == 0)
        print_note("task %s %s", task_phrase(relay->failed).text,
                   text_at(relay->failed, "failure"));
    return true;
}

int command_logs(struct invocation *invocation) {
    const char *task = invocation->operands[1];
    bool follow = flag_value(invocation, "follow"), only_failed = flag_value(invocation, "failed");
    if (only_failed && follow)
        return fail_usage(invocation, "--failed does not go with --follow");
    struct watch watch = watch_of(invocation, invocation->operands[0]);
    struct output_relay relay = relay_of(&watch, follow ? RELAY_FOLLOWED : RELAY_ENDED);
    watch.terminal &= follow && !invocation->json;
    relay.only_failed = only_failed;
    relay.json = invocation->json;
    bool relayed = task ? relay_named(invocation, &relay, task) : relay_job(&relay);
    if (relayed && relay.json)
        print_json_end(relay.items);
    if (relayed && !only_failed)
        note_open_tasks(&relay, task != NULL);
    relay_clear(&relay);
    watch_clear(&watch);
    return EXIT_SUCCESS;
}
