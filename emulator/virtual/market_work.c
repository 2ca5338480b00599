#include "emulator/virtual/market_work.h"

#include "emulator/model/statistics.h"
#include "emulator/model/traffic.h"
#include "emulator/model/workload.h"

enum { PACKAGE_BYTES = 200 };
#define ALL_TASKS UINT32_MAX
enum { ANSWER_RIGHT, ANSWER_AGREED_LIE, ANSWER_FIRST_LONE_LIE };

/* A job that has not ended. */
struct live_job {
    struct id id;
    struct work_job *job;
    uint32_t keeper;
    GHashTable *runs; /* The keeper's number to a struct tracked_run. */
};

struct tracked_run {
    GList in_all;
    struct work_run run;
    bool wrong, accepted;
    bool running, listed; /* It is freed once it is neither. */
    struct market_work *work;
};

struct market_work {
    struct world *world;
    const struct market_settings *settings;
    struct testnet *testnet;
    GHashTable *jobs;    /* Id to struct live_job. */
    GHashTable *waiting; /* A buyer's index to a GPtrArray of its jobs. */
    GQueue runs;
    uint64_t accepted, accepted_wrong, disagreed; /* Measured tasks. */
};

static unsigned id_hash(const void *id) {
    unsigned hash;
    memcpy(&hash, id, sizeof hash);
    return hash;
}

static gboolean same_id(const void *a, const void *b) {
    return id_equal(a, b);
}

static void free_if_done(struct tracked_run *tracked) {
    if (tracked->running || tracked->listed)
        return;
    g_queue_unlink(&tracked->work->runs, &tracked->in_all);
    g_free(tracked);
}

static void unlist(void *object) {
    struct tracked_run *tracked = object;
    tracked->listed = false;
    free_if_done(tracked);
}

static void live_job_free(void *object) {
    struct live_job *live = object;
    g_hash_table_unref(live->runs);
    g_free(live);
}

struct market_work *market_work_new(struct world *world, const struct market_settings *settings,
                                    struct testnet *testnet) {
    struct market_work *work = g_new(struct market_work, 1);
    *work = (struct market_work){
        .world = world,
        .settings = settings,
        .testnet = testnet,
        .jobs = g_hash_table_new_full(id_hash, same_id, NULL, live_job_free),
        .waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
    };
    return work;
}

void market_work_free(struct market_work *work) {
    g_hash_table_unref(work->jobs);
    g_hash_table_unref(work->waiting);
    for (GList *first; (first = g_queue_pop_head_link(&work->runs));)
        g_free(first->data);
    g_free(work);
}

static struct terms terms_of(const struct market_class *class, const struct work_job *job) {
    struct terms terms = class->terms;
    /* The package's id holds the job's number, from which market_work_job_of finds the job of a
     * run. */
    uint32_t number = job->index + 1;
    memcpy(&terms.package, &number, sizeof number);
    terms.package_bytes =
        PACKAGE_BYTES + (uint64_t)job->shared_bytes + (uint64_t)job->input_bytes * job->task_count;
    terms.task_count = job->task_count;
    terms.reward = MIN(round(job->reward), REWARD_MAX);
    terms.resources = (struct resources){.cpus = job->cores, .ram_bytes = job->memory_bytes};
    if (job->deadline_us != NEVER_US)
        terms.deadline_wall_us = TESTNET_EPOCH_US + MIN(job->deadline_us, WIRE_MICROS_MAX / 2);
    return terms;
}

struct work_job *market_work_job_of(const struct market_work *work, const struct call *call) {
    uint32_t number;
    memcpy(&number, &call->terms.package, sizeof number);
    return work->world->jobs->pdata[number - 1];
}

/* The input of one task, or that of ALL_TASKS. */
static struct blob blob_of(const struct work_job *job, uint32_t task) {
    struct blob blob = {.size =
                            (uint64_t)(task == ALL_TASKS ? job->shared_bytes : job->input_bytes)};
    const uint32_t name[] = {job->index, task};
    memcpy(&blob.id, name, sizeof name);
    return blob;
}

size_t market_work_inputs_of(const struct market_work *work, const struct call *call, uint32_t task,
                             struct task_input inputs[static TASK_INPUTS_MAX]) {
    if (call->terms.package_bytes == PACKAGE_BYTES)
        return 0;
    const struct work_job *job = market_work_job_of(work, call);
    size_t count = 0;
    if (job->shared_bytes >= 1)
        inputs[count++] = (struct task_input){.blob = blob_of(job, ALL_TASKS)};
    if (job->input_bytes >= 1)
        inputs[count++] = (struct task_input){.blob = blob_of(job, task)};
    return count;
}

void market_work_fetched(struct market_work *work, const struct node *node,
                         const struct fetched_input *input) {
    const struct work_job *job = market_work_job_of(work, input->call);
    struct blob shared = blob_of(job, ALL_TASKS);
    if (id_equal(&input->blob.id, &shared.id))
        traffic_shared_input_arrived(work->world, job, node->index, (double)shared.size);
    else
        traffic_input_arrived(work->world, &job->tasks[input->task], node->index,
                              (double)input->blob.size);
}

void market_work_collected(struct market_work *work, const struct collected_files *files) {
    if (!files->from)
        return;
    const struct work_job *job = market_work_job_of(work, files->call);
    if (files->kind == COLLECT_RESULT)
        traffic_output_arrived(work->world, &job->tasks[files->task], files->from->index,
                               (double)files->bytes);
    else
        traffic_used(work->world, job, (double)files->bytes);
}

static void fail_open_tasks(struct market_work *work, struct work_job *job,
                            enum work_outcome outcome) {
    for (uint32_t i = 0; job->tasks_open > 0 && i < job->task_count; i++)
        if (job->tasks[i].outcome == WORK_OPEN)
            work_task_fail(work->world, &job->tasks[i], outcome);
}

static void hold_for_buyer(struct market_work *work, struct work_job *job) {
    GPtrArray *jobs = g_hash_table_lookup(work->waiting, GUINT_TO_POINTER(job->buyer));
    if (!jobs) {
        jobs = g_ptr_array_new();
        g_hash_table_insert(work->waiting, GUINT_TO_POINTER(job->buyer), jobs);
    }
    g_ptr_array_add(jobs, job);
}

void market_work_submit(struct market_work *work, struct work_job *job) {
    struct node *buyer = &work->testnet->nodes[job->buyer];
    if (buyer->state != NODE_UP) {
        hold_for_buyer(work, job);
        return;
    }
    if (job->shared_bytes > BLOB_BYTES_MAX || job->input_bytes > BLOB_BYTES_MAX) {
        fail_open_tasks(work, job, WORK_REFUSED);
        return;
    }
    const struct market_class *class = &work->settings->classes[job->class->index];
    const struct host_group *keepers = class->keepers;
    struct live_job live = {
        .job = job,
        .keeper = keepers ? keepers->first + job->buyer % keepers->count : job->buyer,
    };
    struct terms terms = terms_of(class, job);
    const struct node *keeper =
        live.keeper == job->buyer ? NULL : &work->testnet->nodes[live.keeper];
    if (!node_submit(buyer, &terms, (struct bytes){0}, keeper, &live.id)) {
        fail_open_tasks(work, job, WORK_REFUSED);
        return;
    }
    live.runs = g_hash_table_new_full(NULL, NULL, NULL, unlist);
    struct live_job *kept = g_memdup2(&live, sizeof live);
    g_hash_table_insert(work->jobs, &kept->id, kept);
}

void market_work_resume(struct market_work *work, struct node *buyer) {
    void *key = GUINT_TO_POINTER(buyer->index);
    GPtrArray *jobs = g_hash_table_lookup(work->waiting, key);
    for (unsigned i = 0; jobs && i < jobs->len; i++)
        market_work_submit(work, jobs->pdata[i]);
    g_hash_table_remove(work->waiting, key);
}

static void apply_conduct(enum conduct conduct, const struct node *node, struct run_plan *plan) {
    if (conduct == CONDUCT_LIES) {
        plan->answer = ANSWER_FIRST_LONE_LIE + node->index;
    } else if (conduct == CONDUCT_COLLUDES) {
        plan->answer = ANSWER_AGREED_LIE;
    } else if (conduct == CONDUCT_STALLS) {
        plan->length_us = NEVER_US;
    } else if (conduct == CONDUCT_FAILS) {
        plan->length_us = MILLISECOND_US;
        plan->code = 1;
    }
}

void market_work_run_starting(struct market_work *work, struct node *node,
                              const struct run_request *request, struct run_plan *plan) {
    struct work_job *job = market_work_job_of(work, request->call);
    const struct host *host = &work->world->hosts[node->index];
    struct live_job *live = g_hash_table_lookup(work->jobs, &request->call->id);
    struct tracked_run *tracked = g_new(struct tracked_run, 1);
    *tracked = (struct tracked_run){
        .in_all.data = tracked,
        .run = work_run_start(work->world, &job->tasks[request->task], host),
        .running = true,
        .listed = live != NULL,
        .work = work,
    };
    g_queue_push_tail_link(&work->runs, &tracked->in_all);
    if (live)
        g_hash_table_insert(live->runs, GUINT_TO_POINTER(request->run), tracked);

    *plan = (struct run_plan){
        .length_us = tracked->run.length_us, .output_bytes = job->output_bytes, .note = tracked};
    apply_conduct(work->settings->groups[host->group->index].conduct, node, plan);
    tracked->wrong = plan->answer != ANSWER_RIGHT;
}

void market_work_run_ended(struct market_work *work, const struct run_plan *plan) {
    struct tracked_run *tracked = plan->note;
    work_run_end(work->world, &tracked->run);
    tracked->running = false;
    free_if_done(tracked);
}

static struct tracked_run *run_numbered(const struct live_job *live, uint32_t number) {
    return g_hash_table_lookup(live->runs, GUINT_TO_POINTER(number));
}

static void on_run_row(struct market_work *work, struct live_job *live, const struct run_row *row) {
    struct tracked_run *tracked = run_numbered(live, row->run);
    if (row->fate != FATE_WON || tracked->accepted)
        return;
    const struct host *keeper = &work->world->hosts[live->keeper];
    struct receipt receipt;
    bool paid =
        work->settings->groups[keeper->group->index].pays && receipt_read(row->receipt, &receipt);
    tracked->accepted = true;
    work_run_accept(work->world, &tracked->run, paid ? receipt.credits : 0);
}

static void on_task_row(struct market_work *work, struct live_job *live,
                        const struct task_row *row) {
    struct work_task *task = &live->job->tasks[row->task];
    if (row->state == TASK_OPEN || task->outcome != WORK_OPEN)
        return;
    if (row->state != TASK_SUCCEEDED) {
        work->disagreed += live->job->measured && row->state == TASK_DISAGREED;
        work_task_fail(work->world, task, WORK_FAILED);
        return;
    }
    const struct tracked_run *winner = run_numbered(live, row->shown_run);
    work->accepted += live->job->measured;
    work->accepted_wrong += live->job->measured && winner->wrong;
    work_task_succeed(work->world, task, &winner->run);
}

static void on_job_row(struct market_work *work, struct live_job *live, const struct job_row *row) {
    if (row->progress.state == JOB_OPEN)
        return;
    fail_open_tasks(work, live->job,
                    row->progress.state == JOB_EXPIRED ? WORK_EXPIRED : WORK_FAILED);
    g_hash_table_remove(work->jobs, &row->id);
}

static struct live_job *kept_at(const struct market_work *work, const struct node *node,
                                const struct id *id) {
    struct live_job *live = g_hash_table_lookup(work->jobs, id);
    return live && live->keeper == node->index ? live : NULL;
}

void market_work_row_committed(struct market_work *work, struct node *node, const struct row *row) {
    struct live_job *live;
    if (row->kind == ROW_RUN && (live = kept_at(work, node, &row->run.job)))
        on_run_row(work, live, &row->run);
    else if (row->kind == ROW_TASK && (live = kept_at(work, node, &row->task.job)))
        on_task_row(work, live, &row->task);
    else if (row->kind == ROW_JOB && (live = kept_at(work, node, &row->job.id)))
        on_job_row(work, live, &row->job);
}

void market_work_report(const struct market_work *work) {
    statistics_metric(work->world, "wrong_accepted", work->accepted_wrong);
    statistics_metric(work->world, "wrong_accepted_share",
                      work->accepted > 0 ? (double)work->accepted_wrong / work->accepted : NAN);
    statistics_metric(work->world, "tasks_disagreed", work->disagreed);
}
