#include "tests/files/rig.h"

#include "files/store/disk.h"
#include "files/task_files.h"
#include "job/ontology/ontology.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct posted {
    int from, to;
    struct evbuffer *frame; /* NULL closes the link. */
};

static void post(struct rig *rig, struct posted posted) {
    g_queue_push_tail(&rig->frames, g_memdup2(&posted, sizeof posted));
    event_active(rig->post, 0, 0);
}

static void free_posted(void *item) {
    struct posted *posted = item;
    g_clear_pointer(&posted->frame, evbuffer_free);
    g_free(posted);
}

static void deliver_frames(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct rig *rig = owner;
    for (struct posted *posted; (posted = g_queue_pop_head(&rig->frames)); free_posted(posted)) {
        struct node *to = &rig->nodes[posted->to];
        if (!posted->frame)
            files_on_link_closed(to->files, LINK_TO(posted->from));
        else if (!files_on_frame(to->files, LINK_TO(posted->from), posted->frame))
            to->hang_ups++;
    }
}

static bool send_frame(void *context, link_id link, struct evbuffer *frame) {
    struct node *node = context;
    struct posted posted = {node->number, (int)(link - LINK_FIRST), NULL};
    size_t size = evbuffer_get_length(frame);
    assert_in_range(size, 1, FILES_FRAME_BYTES_MAX);
    if (node->frames_left == 0) {
        post(node->rig, posted);
        post(node->rig, (struct posted){posted.to, posted.from, NULL});
        return false;
    }
    node->frames_left--;
    posted.frame = evbuffer_new();
    evbuffer_add(posted.frame, evbuffer_pullup(frame, -1), size);
    if (node->garbles && size > PACKAGE_HEAD_BYTES_MAX)
        evbuffer_pullup(posted.frame, -1)[size - 1] ^= 1;
    post(node->rig, posted);
    return true;
}

static size_t queued(void *context, link_id link) {
    (void)link;
    return ((struct node *)context)->queued;
}

static bool awaits_commit(void *context, link_id link) {
    (void)link;
    struct node *node = context;
    return node->commit_checks_left > 0 && node->commit_checks_left-- > 0;
}

static struct files_grant grant(void *context, link_id link, const struct id *job,
                                const struct id *blob) {
    (void)blob;
    struct node *node = context;
    for (unsigned i = 0; i < node->rig->calls->len; i++) {
        const struct call *call = node->rig->calls->pdata[i];
        if (id_equal(&call->id, job))
            return (struct files_grant){node->grants[link - LINK_FIRST], call->buyer,
                                        call->terms.package, node->spare_only[link - LINK_FIRST],
                                        node->bound};
    }
    return (struct files_grant){0};
}

static struct swarm *current_swarm(void *context) {
    struct node *node = context;
    node->clock.now_us = g_get_monotonic_time();
    alarm_ring_soon(&node->turn);
    return node->swarm;
}

static void advance_swarm(void *owner) {
    struct node *node = owner;
    node->clock.now_us = g_get_monotonic_time();
    env_fire_due_timers(&node->env);
    if (env_next_deadline(&node->env) != NEVER_US)
        alarm_set(&node->turn, env_next_deadline(&node->env) - node->clock.now_us);
}

static void zero_id(void *context, const struct public_key *key, struct id *id) {
    (void)context, (void)key;
    *id = (struct id){0};
}

static void start_swarm(struct node *node) {
    static const struct crypto_driver crypto = {.peer_id = zero_id};
    static const struct swarm_settings settings = {.uploads = true};
    env_init(&node->env, &node->clock, &crypto, node, &node->key);
    outbox_init(&node->outbox, &node->env, NULL, NULL, NULL, node);
    node->swarm_driver = files_swarm_driver();
    node->swarm = swarm_new(&node->outbox, &node->swarm_driver, &settings);
    alarm_init(&node->turn, node->rig->base, advance_swarm, node);
}

static void stop_swarm(struct node *node) {
    swarm_free(node->swarm);
    outbox_clear(&node->outbox);
    env_clear(&node->env);
    alarm_clear(&node->turn);
}

static link_id seat_link(void *context, const struct id *job, uint32_t run) {
    (void)job, (void)run;
    return ((struct node *)context)->seat_link;
}

static bool has_run(void *context, link_id link, const struct id *job, uint32_t task,
                    uint32_t run) {
    (void)job, (void)task, (void)run;
    return link == LINK_SELF || !((struct node *)context)->unseated[link - LINK_FIRST];
}

static bool keeps_open(void *context, const struct id *job) {
    (void)job;
    return !((struct node *)context)->rig->job_has_ended;
}

static GBytes *shown_manifest(void *context, const struct id *job, uint32_t task) {
    (void)job;
    GBytes *manifest =
        g_hash_table_lookup(((struct node *)context)->rig->shown, GUINT_TO_POINTER(task));
    return manifest ? g_bytes_ref(manifest) : NULL;
}

/* A seat goes on from its task's shown result. */
static GBytes *resumed_manifest(void *context, const struct id *job, uint32_t task, uint32_t run) {
    (void)run;
    return shown_manifest(context, job, task);
}

void rig_show(struct rig *rig, uint32_t task, const struct result *result) {
    g_hash_table_insert(rig->shown, GUINT_TO_POINTER(task),
                        g_bytes_new(result->manifest.data, result->manifest.size));
}

static void put_head(void *context, const struct id *package, struct bytes head) {
    g_tree_insert(((struct node *)context)->heads, g_memdup2(package, sizeof *package),
                  g_bytes_new(head.data, head.size));
}

static GBytes *get_head(void *context, const struct id *package) {
    GBytes *head = g_tree_lookup(((struct node *)context)->heads, package);
    return head ? g_bytes_ref(head) : NULL;
}

static void on_accepted(void *node, ticket number) {
    (void)number;
    ((struct node *)node)->accepted = true;
}

static void on_synced(void *node, const struct id *package, const GError *error) {
    (void)package;
    assert_null(error);
    ((struct node *)node)->synced = true;
}

/* No job here is open. */
static uint64_t added_file_size(void *context, const struct id *job, const struct id *blob) {
    (void)context, (void)job, (void)blob;
    return 0;
}

void rig_restart(struct rig *rig, int number) {
    static const struct files_host host = {
        .send = send_frame,
        .queued = queued,
        .grant = grant,
        .awaits_commit = awaits_commit,
        .swarm = current_swarm,
        .seat_link = seat_link,
        .has_run = has_run,
        .keeps_open = keeps_open,
        .shown_manifest = shown_manifest,
        .resumed_manifest = resumed_manifest,
        .added_file_size = added_file_size,
        .put_head = put_head,
        .get_head = get_head,
    };
    static const char *const names[NODE_COUNT] = {"buyer", "seller", "keeper", "rival"};
    struct node *node = &rig->nodes[number];
    files_free(node->files);
    /* Links keep their numbers here, so nothing of a broken one may reach the next. */
    g_queue_clear_full(&rig->frames, free_posted);
    node->frames_left = -1;
    g_mkdir_with_parents(names[number], 0700);
    g_autofree char *folder = g_build_filename(names[number], "files", NULL);
    node->files = files_new(rig->base, folder, &node->key, &node->settings, &host, node, NULL);
    files_listen(node->files, &(struct package_listener){on_accepted, on_synced, node});
    assert_non_null(node->files);
}

int rig_set_up(void **state) {
    struct rig *rig = *state = g_new0(struct rig, 1);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    rig->folder = g_dir_make_tmp("souk-files-XXXXXX", NULL);
    assert_int_equal(chdir(rig->folder), 0);
    rig->base = event_base_new();
    rig->post = event_new(rig->base, -1, 0, deliver_frames, rig);
    rig->vocabulary = ontology_load(NULL, NULL);
    rig->calls = g_ptr_array_new_with_free_func((GDestroyNotify)call_unref);
    rig->manifests = g_ptr_array_new_with_free_func(g_free);
    rig->shown = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    rig->random = g_rand_new_with_seed(1);
    for (int number = 0; number < NODE_COUNT; number++) {
        struct node *node = &rig->nodes[number];
        *node =
            (struct node){.rig = rig, .number = number, .key = {{number + 1}}, .frames_left = -1};
        node->settings = files_default_settings();
        node->heads = g_tree_new_full(id_order, NULL, g_free, (GDestroyNotify)g_bytes_unref);
        node->grants[SELLER] = node->grants[RIVAL] = FILES_ACCESS_INPUTS;
        node->grants[BUYER] = FILES_ACCESS_RESULTS;
        node->grants[KEEPER] = number == BUYER ? FILES_ACCESS_INPUTS : FILES_ACCESS_RESULTS;
        start_swarm(node);
        rig_restart(rig, number);
    }
    return 0;
}

int rig_tear_down(void **state) {
    struct rig *rig = *state;
    for (int number = 0; number < NODE_COUNT; number++) {
        files_free(rig->nodes[number].files);
        stop_swarm(&rig->nodes[number]);
        g_tree_unref(rig->nodes[number].heads);
    }
    g_queue_clear_full(&rig->frames, free_posted);
    event_free(rig->post);
    event_base_free(rig->base);
    vocabulary_free(rig->vocabulary);
    g_ptr_array_unref(rig->calls);
    g_ptr_array_unref(rig->manifests);
    g_hash_table_unref(rig->shown);
    g_rand_free(rig->random);
    g_autofree char *removal = g_strdup_printf("rm -rf '%s'", rig->folder);
    assert_int_equal(chdir("/"), 0);
    shell(removal);
    g_free(rig->folder);
    g_free(rig);
    return 0;
}

void rig_wait(struct rig *rig, const bool *done) {
    while (!*done)
        event_base_loop(rig->base, EVLOOP_ONCE);
}

void rig_note(void *owner, const GError *error) {
    struct outcome_note *note = owner;
    *note = (struct outcome_note){.done = true, .failed = error, .code = error ? error->code : -1};
    g_strlcpy(note->message, error ? error->message : "", sizeof note->message);
}

struct files_counters rig_counters(const struct rig *rig, int node) {
    return files_counters(rig->nodes[node].files);
}

struct call *rig_copy_call(struct rig *rig, const struct call *call) {
    struct call *copy = g_rc_box_dup(sizeof *call, (struct call *)call);
    g_ptr_array_add(rig->calls, copy);
    copy->id = (struct id){{rig->calls->len}};
    return copy;
}

struct submitting {
    struct outcome_note *note;
    struct terms *terms;
    bool syncing;
};

static void on_captured(void *owner, const struct captured *captured, const GError *error) {
    struct submitting *submitting = owner;
    rig_note(submitting->note, error);
    if (!captured)
        return;
    submitting->syncing = captured->syncing;
    submitting->terms->package = captured->package;
    submitting->terms->package_bytes = captured->package_bytes;
}

const struct call *rig_try_submit(struct rig *rig, const char *text, struct outcome_note *note) {
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    g_autoptr(json_t) json = json_loads(quoted, 0, NULL);
    g_autoptr(GError) error = NULL;
    assert_non_null(json);
    json_object_set_new(json, "folder", json_string(rig->folder));
    if (!json_object_get(json, "command"))
        json_object_set_new(json, "command", json_pack("[s]", "true"));
    struct job *job = job_from_json(rig->vocabulary, json, 0, &error);
    assert_string_equal(error ? error->message : "", "");
    struct call call = {.buyer = rig->nodes[BUYER].key, .terms = job->terms};
    call.terms.requirements = (struct bytes){0};
    *note = (struct outcome_note){0};
    struct submitting submitting = {note, &call.terms, false};
    rig->nodes[BUYER].synced = false;
    files_capture(rig->nodes[BUYER].files, job, &(struct capture_options){0}, on_captured,
                  &submitting);
    rig_wait(rig, &note->done);
    if (submitting.syncing)
        rig_wait(rig, &rig->nodes[BUYER].synced);
    job_free(job);
    return note->failed ? NULL : rig_copy_call(rig, &call);
}

const struct call *rig_submit(struct rig *rig, const char *json) {
    struct outcome_note note;
    const struct call *call = rig_try_submit(rig, json, &note);
    assert_string_equal(note.message, "");
    return call;
}

struct task_files *rig_start_fetch(struct rig *rig, int node, int from, const struct call *call,
                                   uint32_t task, struct outcome_note *note) {
    *note = (struct outcome_note){0};
    struct run_request request = {.call = call,
                                  .task = task,
                                  .run = 1,
                                  .keeper = node == from ? LINK_SELF : LINK_TO(from),
                                  .bound = rig->nodes[node].bound};
    return task_files_fetch(rig->nodes[node].files, &request, rig_note, note);
}

struct outcome_note rig_fetch(struct rig *rig, int node, int from, const struct call *call,
                              uint32_t task) {
    struct outcome_note note;
    struct task_files *files = rig_start_fetch(rig, node, from, call, task, &note);
    rig_wait(rig, &note.done);
    task_files_free(files);
    return note;
}

static int status_of(const char *script) {
    int status = -1;
    g_spawn_sync(NULL, (char *[]){"bash", "-ec", (char *)script, NULL}, NULL, G_SPAWN_SEARCH_PATH,
                 NULL, NULL, NULL, NULL, &status, NULL);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void save_stdin(struct task_files *files) {
    struct task_file input;
    assert_true(task_files_open_stdin(files, &input, NULL));
    CLOSING int copy = open("stdin", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(disk_copy(input.descriptor, 0, input.size, copy));
    disk_close(&input.descriptor);
}

struct result rig_run(struct rig *rig, int node, const struct call *call, uint32_t task,
                      const char *script) {
    struct outcome_note note;
    struct task_files *files = rig_start_fetch(rig, node, BUYER, call, task, &note);
    rig_wait(rig, &note.done);
    assert_string_equal(note.message, "");
    shell("rm -rf work; mkdir work");
    CLOSING int folder = open("work", O_RDONLY | O_CLOEXEC);
    g_autoptr(GError) error = NULL;
    task_files_lay_out(files, folder, -1, -1, &error);
    assert_string_equal(error ? error->message : "", "");
    save_stdin(files);
    g_autofree char *whole = g_strconcat("exec <stdin >stdout 2>stderr; cd work; ", script, NULL);
    struct result result = {.outcome = OUTCOME_EXITED,
                            .code = status_of(whole),
                            .run_us = rig->has_short_runs ? MILLISECOND_US : MINUTE_US};
    CLOSING int out = open("stdout", O_RDONLY | O_CLOEXEC);
    CLOSING int err = open("stderr", O_RDONLY | O_CLOEXEC);
    struct gather_request request = {.out.descriptor = out,
                                     .err.descriptor = err,
                                     .folder = folder,
                                     .bytes_max = RIG_OUTPUT_BYTES_MAX,
                                     .written_folder = folder,
                                     .takes_checkpoint = !result_succeeded(&result)};
    task_files_gather(files, &request, &result);
    if (rig->offers_temporaries || rig->has_short_runs)
        task_files_note_gathered(files, &result);
    result.manifest.data = g_memdup2(result.manifest.data, result.manifest.size);
    g_ptr_array_add(rig->manifests, (void *)result.manifest.data);
    task_files_free(files);
    return result;
}

static void on_collected(void *owner, ticket number, enum collect_status status,
                         const struct id *digest) {
    struct collecting *collecting = owner;
    assert_int_equal(number, 7);
    collecting->done = true;
    collecting->status = status;
    if (collecting->digest && digest)
        *collecting->digest = *digest;
}

void rig_start_collect(struct rig *rig, int node, int from, const struct call *call,
                       const struct result *result, struct collecting *collecting) {
    enum collect_kind kind = !result          ? COLLECT_PACKAGE
                             : from == KEEPER ? COLLECT_COPY
                                              : COLLECT_RESULT;
    files_collect(rig->nodes[node].files, 7,
                  &(struct collect_request){kind, LINK_TO(from), call, 0, result,
                                            rig->nodes[node].bound, NULL, NULL, 0},
                  NULL, on_collected, collecting);
    assert_false(collecting->done);
}

enum collect_status rig_collect(struct rig *rig, int node, int from, const struct call *call,
                                const struct result *result, struct id *digest) {
    struct collecting collecting = {.digest = digest};
    rig_start_collect(rig, node, from, call, result, &collecting);
    rig_wait(rig, &collecting.done);
    return collecting.status;
}

bool rig_export(struct rig *rig, const struct result *result, const char *path,
                struct export_counts *counts, GError **error) {
    g_mkdir_with_parents(path, 0755);
    CLOSING int folder = open(path, O_RDONLY | O_CLOEXEC);
    struct node *buyer = &rig->nodes[BUYER];
    *counts = (struct export_counts){0};
    return export_task(buyer->files, &buyer->key, result, 20000 * DAY_US + 1, folder, "1", counts,
                       error);
}

void rig_start_web(struct rig *rig, struct web_server *server, bool tls) {
    static const char *const allowed[] = {"127.0.0.1", NULL};
    g_auto(GStrv) command = g_strsplit(tls ? "souk-test-web --tls www 127.0.0.1 127.0.0.2"
                                           : "souk-test-web www 127.0.0.1 127.0.0.2",
                                       " ", 0);
    shell("mkdir www");
    int log = -1;
    assert_true(g_spawn_async_with_pipes(NULL, command, NULL,
                                         G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                         NULL, &server->pid, NULL, &log, NULL, NULL));
    server->log = fdopen(log, "r");
    assert_non_null(fgets(server->port, sizeof server->port, server->log));
    g_strchomp(server->port);
    rig->nodes[SELLER].settings.url_allowed = allowed;
    rig_restart(rig, SELLER);
}

void web_server_stop(struct web_server *server) {
    kill(server->pid, SIGKILL);
    waitpid(server->pid, NULL, 0);
    fclose(server->log);
}

void rig_write_noise(struct rig *rig, const char *path, size_t size) {
    uint32_t *noise = g_new(uint32_t, size / 4 + 1);
    for (size_t i = 0; i <= size / 4; i++)
        noise[i] = g_rand_int(rig->random);
    assert_true(g_file_set_contents_full(path, (char *)noise, (gssize)size,
                                         G_FILE_SET_CONTENTS_NONE, 0644, NULL));
    g_free(noise);
}

void shell(const char *script) {
    if (status_of(script) != 0)
        fail_msg("failed: %s", script);
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}
