#include "emulator/baselines/avocloudy/machines.h"
#include "emulator/baselines/assignment.h"
#include "emulator/baselines/avocloudy/reputation.h"
#include "emulator/model/workload.h"

struct cloud_vm {
    struct cloud_node *node;
    uint32_t cores;
    struct assignment assignment;
    GQueue waiting;              /* struct booking. */
    int64_t free_us;             /* When the last of them will be done. */
    int64_t busy_us, counted_us; /* Busy time in this period, counted up to `counted_us`. */
};

struct booking {
    struct work_task *task;
    uint32_t cores;
    int64_t arrives_us, outbound_us;
};

static int64_t now_of(const struct cloud_node *node) {
    return world_now(node->cloud->world);
}

/* Before the machine becomes busy or idle, and at the end of a period. */
static void count_busy_time(struct cloud_vm *vm, bool was_busy) {
    vm->busy_us += was_busy ? now_of(vm->node) - vm->counted_us : 0;
    vm->counted_us = now_of(vm->node);
}

static void start_next(struct cloud_vm *vm) {
    struct cloud *cloud = vm->node->cloud;
    int64_t now_us = now_of(vm->node);
    while (!vm->assignment.task && vm->waiting.length > 0) {
        g_autofree struct booking *booking = g_queue_pop_head(&vm->waiting);
        if (now_us > booking->task->job->deadline_us) {
            work_task_fail(cloud->world, booking->task, WORK_EXPIRED);
            cloud_note_outcome(cloud, vm->node, booking->task);
            continue;
        }
        count_busy_time(vm, false);
        assignment_start(
            &vm->assignment, booking->task,
            (struct assignment_plan){.cores = booking->cores,
                                     .speed = vm->node->host->speed,
                                     .inbound_us = MAX(0, booking->arrives_us - now_us),
                                     .outbound_us = booking->outbound_us});
    }
    if (!vm->assignment.task)
        vm->free_us = now_us;
}

static void on_assignment_ended(void *owner, struct work_task *task) {
    struct cloud_vm *vm = owner;
    count_busy_time(vm, true);
    cloud_note_outcome(vm->node->cloud, vm->node, task);
    start_next(vm);
}

/* Between sites, nothing is faster than the Internet. */
static int64_t travel_us(const struct cloud_node *node, const struct work_job *job, double bytes) {
    const struct world *world = node->cloud->world;
    int64_t transfer_us = hosts_transfer_us(world, job->buyer, node->host->index, bytes);
    if (world->hosts[job->buyer].site != node->host->site)
        transfer_us =
            MAX(transfer_us, microseconds_of(bytes / node->cloud->settings->internet_bytes_per_s));
    return hosts_latency_us(world, job->buyer, node->host->index) + transfer_us;
}

static bool offer_to(struct cloud_vm *vm, struct work_task *task) {
    struct cloud_node *node = vm->node;
    const struct host *host = node->host;
    const struct work_job *job = task->job;
    if (vm->free_us > job->deadline_us ||
        vm->waiting.length + (vm->assignment.task != NULL) >= node->group->queue_max ||
        job->memory_bytes > host->memory_bytes * vm->cores / host->cores)
        return false;
    struct booking booking = {
        .task = task,
        .cores = MIN(job->cores, vm->cores),
        .arrives_us = now_of(node) + travel_us(node, job, job->input_bytes + job->shared_bytes),
        .outbound_us = travel_us(node, job, job->output_bytes),
    };
    int64_t length_us = work_task_length_us(task, booking.cores, host->speed);
    int64_t end_us = MAX(vm->free_us, booking.arrives_us) + length_us + booking.outbound_us;
    double error =
        node->cloud->settings->estimate_error * (2 * random_uniform(&node->cloud->errors) - 1);
    if (end_us + (int64_t)(error * (double)length_us) > job->deadline_us)
        return false;
    vm->free_us = MIN(end_us, microseconds_of(INFINITY));
    task->booked = true;
    g_queue_push_tail(&vm->waiting, g_memdup2(&booking, sizeof booking));
    start_next(vm);
    return true;
}

/* Idle machines have the first chance. */
bool cloud_offer(struct cloud_node *node, struct work_task *task) {
    for (int busy = 0; busy <= 1; busy++) {
        for (guint i = 0; i < node->vms->len; i++) {
            struct cloud_vm *vm = node->vms->pdata[i];
            if ((vm->assignment.task != NULL) == busy && offer_to(vm, task))
                return true;
        }
    }
    return false;
}

bool cloud_is_idle(const struct cloud_node *node) {
    for (guint i = 0; node->vms && i < node->vms->len; i++)
        if (!((const struct cloud_vm *)node->vms->pdata[i])->assignment.task)
            return true;
    return false;
}

static uint32_t cores_in(const struct cloud_node *node, double share) {
    return MAX(1, (uint32_t)round(share * node->host->cores));
}

static void start_vm(struct cloud_node *node, uint32_t cores) {
    struct cloud_vm *vm = g_new(struct cloud_vm, 1);
    *vm = (struct cloud_vm){
        .node = node,
        .cores = cores,
        .assignment = {.world = node->cloud->world,
                       .host = node->host,
                       .ended = on_assignment_ended,
                       .owner = vm},
    };
    g_ptr_array_add(node->vms, vm);
}

struct load_sample {
    double load;
    uint32_t spare_cores;
    struct cloud_vm *busiest;
    struct cloud_vm *underused; /* It has no task, and could shrink or stop. */
};

/* Measures the load of the period that has ended, and starts the next. */
static struct load_sample sample_load(struct cloud_node *node) {
    const struct data_centre_settings *centre = node->group->data_centre;
    struct load_sample found = {.spare_cores = node->host->cores, .busiest = node->vms->pdata[0]};
    double most = 0;
    for (guint i = 0; i < node->vms->len; i++) {
        struct cloud_vm *vm = node->vms->pdata[i];
        count_busy_time(vm, vm->assignment.task != NULL);
        double load = (double)vm->busy_us / (double)centre->period_us;
        vm->busy_us = 0;
        found.load += load / node->vms->len;
        g_assert(vm->cores <= found.spare_cores);
        found.spare_cores -= vm->cores;
        if (load > most) {
            most = load;
            found.busiest = vm;
        }
        if (!vm->assignment.task && load <= centre->stop_below &&
            (node->vms->len > 1 || vm->cores > cores_in(node, centre->vm_share)))
            found.underused = vm;
    }
    return found;
}

/* The autoscaler makes at most one change in each period. The last machine never stops. */
static void on_control(void *owner) {
    struct cloud_node *node = owner;
    struct cloud *cloud = node->cloud;
    const struct data_centre_settings *centre = node->group->data_centre;
    uint32_t least = cores_in(node, centre->vm_share), step = cores_in(node, centre->resize_share);
    struct load_sample found = sample_load(node);
    if (found.load > centre->start_above && found.spare_cores >= least) {
        start_vm(node, least);
        cloud->vms_started++;
    } else if (found.load > centre->resize_above && found.spare_cores >= step) {
        found.busiest->cores += step;
        cloud->vms_resized++;
    } else if (found.underused && found.underused->cores > least) {
        found.underused->cores -= step;
        cloud->vms_resized++;
    } else if (found.underused) {
        g_ptr_array_remove(node->vms, found.underused);
        cloud->vms_stopped++;
    }
    event_schedule(&cloud->world->events, &node->control, now_of(node) + centre->period_us);
}

static void free_vm(void *vm) {
    g_queue_clear_full(&((struct cloud_vm *)vm)->waiting, g_free);
    g_free(vm);
}

void cloud_power_on(struct cloud_node *node) {
    const struct data_centre_settings *centre = node->group->data_centre;
    node->vms = g_ptr_array_new_full(1, free_vm);
    start_vm(node, cores_in(node, centre ? centre->vm_share : 1));
    node->control = event_of(on_control, node);
    if (centre)
        event_schedule(&node->cloud->world->events, &node->control,
                       now_of(node) + centre->period_us);
}

void cloud_power_off(struct cloud_node *node, GQueue *tasks) {
    event_cancel(&node->cloud->world->events, &node->control);
    for (guint i = 0; i < node->vms->len; i++) {
        struct cloud_vm *vm = node->vms->pdata[i];
        if (vm->assignment.task)
            g_queue_push_tail(tasks, assignment_abort(&vm->assignment));
        for (const GList *link = vm->waiting.head; link; link = link->next)
            g_queue_push_tail(tasks, ((const struct booking *)link->data)->task);
    }
    cloud_free_machines(node);
}

void cloud_free_machines(struct cloud_node *node) {
    g_clear_pointer(&node->vms, g_ptr_array_unref);
}
