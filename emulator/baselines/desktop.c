/* DesktopCloudSim (Alwabel, Walters and Wills, 2015). A fixed set of virtual machines (VMs) takes
 * tasks from one queue. When a host fails, the tasks of its VMs are lost, and the VMs start again
 * on other hosts. The five schedulers differ only in which host a VM gets. */
#include "emulator/baselines/assignment.h"
#include "emulator/model/scheduler.h"
#include "emulator/model/statistics.h"
#include "emulator/model/workload.h"

enum { VMS_MAX = 100000 };

struct vm_size {
    uint32_t cores;
    double speed, memory_bytes; /* A memory of 0 is not counted. */
};

struct desktop_settings {
    uint32_t vm_count, size_count;
    struct vm_size *sizes;
    int64_t boot_us;
    bool resubmit;
};

struct machine {
    const struct host *host;
    GQueue vms;
    double used_speed, used_bytes;
    double rank; /* As of the last update_rank. */
};

/* The VMs of one size: the machines that can take one, and those that wait, oldest first. */
struct vm_pool {
    const struct vm_size *size;
    GTree *with_room; /* The machines that have room for one, by rank. */
    GQueue idle, unplaced;
};

struct vm {
    struct desktop_cloud *cloud;
    struct vm_pool *pool;
    uint64_t wait_number; /* Orders VMs that wait in the queues of different pools. */
    struct assignment assignment;
    struct event boot;
    GList on_machine; /* Or, while it has no host, in its pool's `unplaced`. */
    GList idle;       /* In its pool's `idle` while its `data` is set. */
};

/* Of the machines that have room, the one with the least rank gets the VM; the first, on a tie. */
typedef double placement_rank(const struct machine *machine);

struct desktop_cloud {
    struct world *world;
    const struct desktop_settings *settings;
    struct staging *staging;
    placement_rank *rank;
    bool round_robin; /* The search starts at `next_machine` and wraps round. */
    struct machine *machines;
    struct vm *vms;
    struct vm_pool *pools; /* By size. */
    GQueue tasks;
    uint32_t next_machine;
    uint64_t next_wait_number, restarts;
};

static double speed_of(const struct host *host) {
    return host->cores * host->speed;
}

static double first_fit(const struct machine *machine) {
    return machine->host->index;
}

static double least_used(const struct machine *machine) {
    return machine->used_speed / speed_of(machine->host) +
           machine->used_bytes / machine->host->memory_bytes;
}

static double fewest_vms(const struct machine *machine) {
    return machine->vms.length;
}

static double most_vms(const struct machine *machine) {
    return -fewest_vms(machine);
}

/* VMs may share a core, but none can be faster than one core. */
static bool has_room(const struct machine *machine, const struct vm_size *size) {
    const struct host *host = machine->host;
    const double rounding = 1 + 1e-9;
    return host->up && size->cores <= host->cores && size->speed <= host->speed &&
           machine->used_speed + size->cores * size->speed <= speed_of(host) * rounding &&
           machine->used_bytes + size->memory_bytes <= host->memory_bytes * rounding;
}

static int compare_ranks(const void *a, const void *b) {
    const struct machine *first = a, *second = b;
    if (first->rank != second->rank)
        return first->rank < second->rank ? -1 : 1;
    return (first->host->index > second->host->index) - (first->host->index < second->host->index);
}

/* After any change to the machine. */
static void update_rank(struct desktop_cloud *cloud, struct machine *machine) {
    for (uint32_t i = 0; i < cloud->settings->size_count; i++)
        g_tree_remove(cloud->pools[i].with_room, machine);
    machine->rank = cloud->rank(machine);
    for (uint32_t i = 0; i < cloud->settings->size_count; i++)
        if (has_room(machine, cloud->pools[i].size))
            g_tree_insert(cloud->pools[i].with_room, machine, NULL);
}

static struct machine *choose_machine(const struct desktop_cloud *cloud,
                                      const struct vm_pool *pool) {
    GTreeNode *node = NULL;
    if (cloud->round_robin)
        node = g_tree_lower_bound(pool->with_room, &cloud->machines[cloud->next_machine]);
    if (!node)
        node = g_tree_node_first(pool->with_room);
    return node ? g_tree_node_key(node) : NULL;
}

static void start_vm_on(struct desktop_cloud *cloud, struct vm *vm, struct machine *machine) {
    const struct vm_size *size = vm->pool->size;
    g_assert(has_room(machine, size));
    g_queue_push_tail_link(&machine->vms, &vm->on_machine);
    machine->used_speed += size->cores * size->speed;
    machine->used_bytes += size->memory_bytes;
    update_rank(cloud, machine);
    cloud->next_machine = (machine->host->index + 1) % cloud->world->scenario->seller_count;
    vm->assignment.host = machine->host;
    event_schedule(&cloud->world->events, &vm->boot,
                   world_now(cloud->world) + cloud->settings->boot_us);
}

static void wait_in(GQueue *queue, struct vm *vm, GList *link) {
    vm->wait_number = vm->cloud->next_wait_number++;
    link->data = vm;
    g_queue_push_tail_link(queue, link);
}

/* Of `vm` and the first in `queue`, the one that has waited longer. Either may be missing. */
static struct vm *longer_waiting(struct vm *vm, GQueue *queue) {
    struct vm *first = g_queue_peek_head(queue);
    return first && (!vm || first->wait_number < vm->wait_number) ? first : vm;
}

static void place_vm(struct desktop_cloud *cloud, struct vm *vm) {
    struct machine *machine = choose_machine(cloud, vm->pool);
    if (machine)
        start_vm_on(cloud, vm, machine);
    else
        wait_in(&vm->pool->unplaced, vm, &vm->on_machine);
}

static bool size_fits(const struct vm_size *size, const struct work_job *job) {
    return job->cores <= size->cores &&
           (size->memory_bytes == 0 || job->memory_bytes <= size->memory_bytes);
}

static void leave_idle(struct vm *vm) {
    if (vm->idle.data)
        g_queue_unlink(&vm->pool->idle, &vm->idle);
    vm->idle.data = NULL;
}

static void assign_task(struct vm *vm, struct work_task *task) {
    leave_idle(vm);
    assignment_start(
        &vm->assignment, task,
        (struct assignment_plan){.cores = task->job->cores, .speed = vm->pool->size->speed});
}

/* The oldest task goes to the VM that has been idle longest, of those that it fits. */
static void dispatch(struct desktop_cloud *cloud) {
    for (struct work_task *task; (task = g_queue_peek_head(&cloud->tasks));) {
        struct vm *vm = NULL;
        for (uint32_t i = 0; i < cloud->settings->size_count; i++)
            if (size_fits(cloud->pools[i].size, task->job))
                vm = longer_waiting(vm, &cloud->pools[i].idle);
        if (world_now(cloud->world) > task->job->deadline_us)
            work_task_fail(cloud->world, task, WORK_EXPIRED);
        else if (vm)
            assign_task(vm, task);
        else
            return;
        g_queue_pop_head(&cloud->tasks);
    }
}

static void on_vm_free(void *owner) {
    struct vm *vm = owner;
    wait_in(&vm->pool->idle, vm, &vm->idle);
    dispatch(vm->cloud);
}

static void on_assignment_ended(void *owner, struct work_task *task) {
    (void)task;
    on_vm_free(owner);
}

static void on_job_arrived(void *state, struct work_job *job) {
    struct desktop_cloud *cloud = state;
    bool fits = false;
    for (uint32_t i = 0; i < cloud->settings->size_count; i++)
        fits |= i < cloud->settings->vm_count && size_fits(&cloud->settings->sizes[i], job);
    for (uint32_t i = 0; i < job->task_count; i++) {
        if (fits)
            g_queue_push_tail(&cloud->tasks, &job->tasks[i]);
        else
            work_task_fail(cloud->world, &job->tasks[i], WORK_REFUSED);
    }
    dispatch(cloud);
}

static void restart_elsewhere(struct desktop_cloud *cloud, struct vm *vm) {
    struct work_task *task = assignment_abort(&vm->assignment);
    if (task && cloud->settings->resubmit)
        g_queue_push_head(&cloud->tasks, task);
    else if (task)
        work_task_fail(cloud->world, task, WORK_FAILED);
    event_cancel(&cloud->world->events, &vm->boot);
    leave_idle(vm);
    cloud->restarts += world_measuring(cloud->world);
    place_vm(cloud, vm);
}

/* Only this machine need be tried: had another had room, the VMs would not be waiting. */
static void place_waiting_vms(struct desktop_cloud *cloud, struct machine *machine) {
    for (;;) {
        struct vm *vm = NULL;
        for (uint32_t i = 0; i < cloud->settings->size_count; i++)
            if (has_room(machine, cloud->pools[i].size))
                vm = longer_waiting(vm, &cloud->pools[i].unplaced);
        if (!vm)
            return;
        g_queue_unlink(&vm->pool->unplaced, &vm->on_machine);
        start_vm_on(cloud, vm, machine);
    }
}

static void on_host_changed(void *state, struct host *host) {
    struct desktop_cloud *cloud = state;
    if (host->group->buys)
        return;
    struct machine *machine = &cloud->machines[host->index];
    machine->used_speed = machine->used_bytes = 0;
    GQueue lost = machine->vms;
    g_queue_init(&machine->vms);
    update_rank(cloud, machine);
    for (GList *link; (link = g_queue_pop_head_link(&lost));)
        restart_elsewhere(cloud, link->data);
    if (host->up)
        place_waiting_vms(cloud, machine);
    dispatch(cloud);
}

static const void *read_settings(const struct scenario *scenario, struct section *own) {
    struct desktop_settings *settings = section_new(own, struct desktop_settings, 1);
    settings->vm_count =
        section_integer(own, "vms", 1, VMS_MAX, MIN(scenario->seller_count, VMS_MAX));
    settings->boot_us = section_duration_us(own, "boot", 0);
    settings->resubmit = section_flag(own, "resubmit", false);
    settings->size_count = MAX(1, section_length(own, "sizes"));
    settings->sizes = section_new(own, struct vm_size, settings->size_count);
    for (uint32_t i = 0; i < settings->size_count; i++) {
        struct section *size = section_item(own, "sizes", i);
        section_text(size, "name", NULL);
        settings->sizes[i].cores = section_integer(size, "cores", 1, UINT16_MAX, 1);
        settings->sizes[i].speed = section_positive(size, "speed", UNIT_NUMBER, 1);
        settings->sizes[i].memory_bytes = section_number(size, "memory", UNIT_BYTES, 0);
    }
    return settings;
}

static double hosts_in_use(void *owner) {
    const struct desktop_cloud *cloud = owner;
    uint32_t count = 0;
    for (uint32_t i = 0; i < cloud->world->scenario->seller_count; i++)
        count += cloud->machines[i].vms.length > 0;
    return count;
}

static void *start(struct world *world, const struct desktop_settings *settings,
                   placement_rank *rank, bool round_robin) {
    struct desktop_cloud *cloud = g_new(struct desktop_cloud, 1);
    *cloud =
        (struct desktop_cloud){.world = world,
                               .settings = settings,
                               .staging = staging_new(world),
                               .rank = rank,
                               .round_robin = round_robin,
                               .pools = g_new(struct vm_pool, settings->size_count),
                               .machines = g_new0(struct machine, world->scenario->seller_count),
                               .vms = g_new(struct vm, settings->vm_count)};
    for (uint32_t i = 0; i < settings->size_count; i++)
        cloud->pools[i] =
            (struct vm_pool){&settings->sizes[i], .with_room = g_tree_new(compare_ranks)};
    for (uint32_t i = 0; i < world->scenario->seller_count; i++) {
        cloud->machines[i].host = &world->hosts[i];
        update_rank(cloud, &cloud->machines[i]);
    }
    for (uint32_t i = 0; i < settings->vm_count; i++) {
        struct vm *vm = &cloud->vms[i];
        *vm = (struct vm){.cloud = cloud,
                          .pool = &cloud->pools[i % settings->size_count],
                          .assignment = {.world = world,
                                         .staging = cloud->staging,
                                         .ended = on_assignment_ended,
                                         .owner = vm},
                          .boot = event_of(on_vm_free, vm),
                          .on_machine.data = vm};
        place_vm(cloud, vm);
    }
    statistics_gauge(world, "hosts_in_use", hosts_in_use, cloud);
    return cloud;
}

static void finish(void *state) {
    struct desktop_cloud *cloud = state;
    statistics_metric(cloud->world, "vm_restarts", (double)cloud->restarts);
    double unplaced = 0;
    for (uint32_t i = 0; i < cloud->settings->size_count; i++)
        unplaced += cloud->pools[i].unplaced.length;
    statistics_metric(cloud->world, "vms_without_host", unplaced);
}

static void release(void *state) {
    struct desktop_cloud *cloud = state;
    g_queue_clear(&cloud->tasks);
    for (uint32_t i = 0; i < cloud->settings->size_count; i++)
        g_tree_unref(cloud->pools[i].with_room);
    staging_free(cloud->staging);
    g_free(cloud->pools);
    g_free(cloud->machines);
    g_free(cloud->vms);
    g_free(cloud);
}

#define DESKTOP_SCHEDULER(word, suffix, rank, round_robin, rule)                                   \
    static void *start_##word(struct world *world, const void *settings) {                         \
        return start(world, settings, rank, round_robin);                                          \
    }                                                                                              \
    const struct scheduler desktop_##word##_scheduler = {                                          \
        .name = "desktop-" suffix,                                                                 \
        .summary = "DesktopCloudSim: a virtual machine goes to " rule,                             \
        .section = "desktop",                                                                      \
        .read = read_settings,                                                                     \
        .start = start_##word,                                                                     \
        .job_arrived = on_job_arrived,                                                             \
        .host_changed = on_host_changed,                                                           \
        .finish = finish,                                                                          \
        .free = release,                                                                           \
    }

DESKTOP_SCHEDULER(first_fit, "first-fit", first_fit, false, "the first host with room (FCFS)");
DESKTOP_SCHEDULER(least_used, "least-used", least_used, false, "the least used host (FCFS)");
DESKTOP_SCHEDULER(most_vms, "most-vms", most_vms, false, "the host with the most (greedy)");
DESKTOP_SCHEDULER(fewest_vms, "fewest-vms", fewest_vms, false, "the host with the fewest (greedy)");
DESKTOP_SCHEDULER(round_robin, "round-robin", first_fit, true, "the next host in turn");
