/* `souk submit` and `souk run`. */
#include "cli/describe.h"
#include "cli/handlers.h"
#include "cli/preview.h"
#include "cli/relay.h"
#include "cli/sibling.h"

#include <signal.h>
#include <unistd.h>

enum { EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* An error about a key starts with its name. If an option set that key, names the option. */
static void name_source_of_error(struct invocation *invocation) {
    GError *error = invocation->error;
    if (!error)
        return;
    size_t length = strcspn(error->message, ":");
    g_autofree char *name = g_strdelimit(g_strndup(error->message, length), "_", '-');
    if (flag_value(invocation, name)) {
        g_autofree char *message = error->message;
        error->message = g_strconcat("--", name, message + length, NULL);
    } else if (invocation->operands[0] && g_error_matches(error, SOUK_ERROR, SOUK_ERROR_INVALID)) {
        g_prefix_error(&invocation->error, "%s: ", invocation->operands[0]);
        error->code = SOUK_ERROR_FAILED;
    }
}

/* Returns the peer's answer, or NULL after an error or a dry run. */
static json_t *submit(struct invocation *invocation, const char *path, bool *has_outputs) {
    struct description description;
    json_t *answer = NULL;
    if (description_read(invocation, &description)) {
        *has_outputs = invocation->operands[0] || flag_value(invocation, "output") ||
                       flag_value(invocation, "stdout") || flag_value(invocation, "stderr");
        bool dry = is_dry_run(invocation);
        if (!dry)
            client_catch_signals(&invocation->client);
        invocation->client.shows_transfer = !dry && !flag_value(invocation, "quiet");
        if (dry)
            report(invocation,
                   ask_peer_or_sibling(&invocation->client, "preview", description.job,
                                       &invocation->error),
                   flag_value(invocation, "graphviz") ? preview_print_graphviz : preview_print);
        else
            answer =
                client_call(&invocation->client, "POST", description.job, &invocation->error, path);
    }
    if (*text_at(answer, "advice") && !flag_value(invocation, "quiet"))
        print_note("%s", text_at(answer, "advice"));
    name_source_of_error(invocation);
    description_clear(&description);
    return answer;
}

static void print_id(const json_t *submitted) {
    puts(text_at(submitted, "id"));
}

static void print_what_it_survives(const json_t *job) {
    struct phrase tasks = count_phrase(integer_at(job, "tasks"), "task"), cost = cost_phrase(job);
    if (integer_at(job, "tasks") == 0) {
        tasks = (struct phrase){"an open job"};
        cost = (struct phrase){"whose cost grows with each task"};
    }
    const json_t *standby = json_object_get(job, "standby");
    bool kept_here = true_at(job, "kept_here"), may_sleep = true_at(job, "may_sleep");
    if (may_sleep && !kept_here)
        print_note("%s, %s; %s keeps the job, so this machine may sleep", tasks.text, cost.text,
                   peer_phrase(json_object_get(job, "keeper")).text);
    else if (may_sleep)
        print_note("%s, %s; the job is kept here, and this machine may sleep", tasks.text,
                   cost.text);
    else
        print_note("%s, %s; %s, so this machine must stay up", tasks.text, cost.text,
                   kept_here ? "the job is kept here"
                             : "its keeper lacks a job that it depends on");
    struct phrase peer = peer_phrase(json_object_get(standby, "peer"));
    if (strcmp(text_at(standby, "state"), "ready") == 0)
        print_note("%s stands by, %s", peer.text,
                   may_sleep ? "so the job survives the loss of any one machine"
                             : "but may lack a job that this one depends on");
    else if (json_is_object(standby))
        print_note("its standby, %s, %s; until it is ready, the job rests on its keeper", peer.text,
                   standby_state_text(standby));
    else if (!kept_here && !true_at(job, "finished"))
        print_note(
            "it has no standby, so it rests on its keeper; `souk doctor` says how to add one");
    if (*text_at(job, "standby_left_out"))
        print_note("a standby is left out: %s", text_at(job, "standby_left_out"));
}

int command_submit(struct invocation *invocation) {
    bool has_outputs;
    json_auto_t *job = submit(invocation, "/api/jobs", &has_outputs);
    if (!job)
        return EXIT_SUCCESS;
    report(invocation, json_incref(job), print_id);
    if (invocation->json || flag_value(invocation, "quiet"))
        return EXIT_SUCCESS;
    if (*text_at(job, "failure"))
        print_note("the job cannot start: %s", text_at(job, "failure"));
    else
        print_what_it_survives(job);
    return EXIT_SUCCESS;
}

/* Explains a failure that the exit status alone would not, and returns the status for `run`. */
static int pass_on_failure(const json_t *status, const json_t *task) {
    const json_t *result = json_object_get(task, "result"),
                 *tasks = json_object_get(status, "tasks");
    const char *outcome = text_at(result, "outcome"), *failure = text_at(task, "failure");
    int code = (int)integer_at(result, "exit_status");
    g_autofree char *summary = tally_failure_text(tasks, task);
    if (*text_at(status, "failure"))
        print_note("the job failed: %s", text_at(status, "failure"));
    else if (json_is_object(json_object_get(status, "stopped_by")))
        print_note("the job was stopped by the operator %s",
                   peer_phrase(json_object_get(status, "stopped_by")).text);
    else if (!*failure)
        print_note("the job %s before it was done",
                   strcmp(text_at(task, "state"), "expired") == 0 ? "expired" : "was cancelled");
    else if (integer_at(tasks, "total") > 1)
        print_note("%s", summary);
    else if (code == 0)
        print_note("the task %s", failure);
    if (code != 0)
        return code % 256 ? code % 256 : EXIT_FAILURE;
    if (strcmp(outcome, "signalled") == 0)
        return EXIT_SIGNAL_BASE + (int)(integer_at(result, "signal") % EXIT_SIGNAL_BASE);
    if (g_str_has_suffix(outcome, "_limit"))
        return EXIT_SIGNAL_BASE + SIGKILL;
    return strcmp(outcome, "not_found") == 0 ? EXIT_NOT_FOUND : EXIT_SOUK_FAILED;
}

static bool bring_outputs(struct watch *watch) {
    json_auto_t *request = json_pack("{so sb}", "folder", path_json(""), "outputs_only", true);
    watch->client->shows_transfer = !watch->quiet;
    json_auto_t *answer =
        client_call(watch->client, "POST", request, watch->error, "/api/jobs/%s/fetch", watch->job);
    return answer != NULL;
}

/* Once the streams and outputs are here. Returns the status that `run` exits with. */
static int conclude(const struct output_relay *relay) {
    if (!relay->failed || !watch_step(relay->watch, WATCH_FOR_END, 0))
        return EXIT_SUCCESS;
    return pass_on_failure(relay->watch->status, relay->failed);
}

/* Nobody is left to take the output, whether after Ctrl-C or because a pipe has closed. The peer
 * cancels the job anyway when this process ends, so a signal may cut this request short. It is
 * made so that the job has already stopped by then. */
static void abandon(struct invocation *invocation, const char *job) {
    g_autoptr(GError) error = NULL;
    /* A job outlasts a restart of its peer, however quickly that is back. */
    bool peer_stopped = g_error_matches(invocation->error, SOUK_ERROR, SOUK_ERROR_DOWN);
    if (!peer_stopped)
        json_decref(
            client_call(&invocation->client, "POST", NULL, &error, "/api/jobs/%s/cancel", job));
    struct phrase id = short_id(job);
    if (peer_stopped)
        print_note("job %s was not cancelled; `souk logs %s` will show its output", id.text,
                   id.text);
    else if (error && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_INTR))
        print_note("job %s may not be cancelled: %s", id.text, error->message);
}

/* A local file that is not executable is not sent with the job, so the sellers looked for an
 * installed program of that name. */
static void advise_on_local_file(const char *name) {
    if (*name != '/' && g_file_test(name, G_FILE_TEST_IS_REGULAR) && access(name, X_OK) != 0)
        print_note("%s here is not executable; run chmod +x on a program, or give a job file to "
                   "`souk submit`",
                   name);
}

int command_run(struct invocation *invocation) {
    bool has_outputs;
    if (invocation->json && !is_dry_run(invocation))
        return fail_usage(invocation, "--json goes with --dry-run, or with `souk submit`");
    invocation->client.keep_open = true;
    json_auto_t *job = submit(invocation, "/api/jobs?attended=1&cancel_on_close=1", &has_outputs);
    if (!job)
        return EXIT_SUCCESS;
    struct watch watch = watch_of(invocation, text_at(job, "id"));
    struct output_relay relay = relay_of(&watch, RELAY_AWAITED);
    if (relay.sinks[1].terminal && !watch.quiet && integer_at(job, "greatest_cost") > 1)
        print_note("%s, %s", count_phrase(integer_at(job, "tasks"), "task").text,
                   cost_phrase(job).text);
    bool relayed = relay_job(&relay);
    if (!relayed)
        abandon(invocation, watch.job);
    bool fetched = relayed && (!has_outputs || bring_outputs(&watch));
    int status = fetched ? conclude(&relay) : EXIT_SUCCESS;
    if (status == EXIT_NOT_FOUND && invocation->program)
        advise_on_local_file(invocation->program[0]);
    if (!invocation->error && json_is_object(json_object_get(watch.status, "delivery")) &&
        watch_to_the_end(&watch, INT64_MAX) && !check_delivered(watch.status) && !status)
        status = EXIT_SOUK_FAILED;
    if (fetched)
        client_notify_last(watch.client, "/api/jobs/%s/fetched", watch.job);
    relay_clear(&relay);
    watch_clear(&watch);
    return status;
}

int command_schema(struct invocation *invocation) {
    return report(invocation,
                  ask_peer_or_sibling(&invocation->client, "schema", NULL, &invocation->error),
                  print_json);
}
