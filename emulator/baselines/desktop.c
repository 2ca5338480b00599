/* DesktopCloudSim (Alwabel, Walters and Wills, 2015). A fixed set of virtual machines takes tasks
 * from one queue. When a host fails, their tasks are lost and they start again on other hosts. The
 * five schedulers differ only in which host a machine gets. */
#include "emulator/baselines/errand.h"
#include "emulator/model/scheduler.h"

enum { VMS_MAX = 100000 };

struct vm_size {
    uint32_t cores;
    double speed, memory_bytes; /* A memory of 0 is not counted. */
};

struct settings {
    uint32_t vm_count, size_count;
    struct vm_size *sizes;
    int64_t boot_us;
    bool resubmit;
};

struct machine {
    const struct host *host;
    GQueue vms;
    double used_speed, used_bytes;
};

struct vm {
    struct cloud *cloud;
    const struct vm_size *size;
    struct errand errand;
    struct event boot;
    GList on_machine; /* Or, while it has no host, in the cloud's `homeless`. */
    GList idle;       /* In the cloud's `idle` while its `data` is set. */
};

/* Of the machines that have room, the one with the least rank gets the VM; the first, on a tie. */
typedef double placement_rank(const struct cloud *cloud, const struct machine *machine);

struct cloud {
    struct world *world;
    const struct settings *settings;
    placement_rank *rank;
    struct machine *machines;
    struct vm *vms;
    GQueue tasks, idle, homeless;
    uint32_t next_machine;
    uint64_t restarts;
};

static double speed_of(const struct host *host) {
    return host->cores * host->speed;
}

static double first_fit(const struct cloud *cloud, const struct machine *machine) {
    (void)cloud;
    return machine->host->index;
}

static double least_used(const struct cloud *cloud, const struct machine *machine) {
    (void)cloud;
    return machine->used_speed / speed_of(machine->host) +
           machine->used_bytes / machine->host->memory_bytes;
}

static double fewest_vms(const struct cloud *cloud, const struct machine *machine) {
    (void)cloud;
    return machine->vms.length;
}

static double most_vms(const struct cloud *cloud, const struct machine *machine) {
    return -fewest_vms(cloud, machine);
}

static double round_robin(const struct cloud *cloud, const struct machine *machine) {
    uint32_t count = cloud->world->scenario->seller_count;
    return (machine->host->index + count - cloud->next_machine) % count;
}

/* Machines may share a core, but none can be faster than one. */
static bool has_room(const struct machine *machine, const struct vm_size *size) {
    const struct host *host = machine->host;
    const double rounding = 1 + 1e-9;
    return host->up && size->cores <= host->cores && size->speed <= host->speed &&
           machine->used_speed + size->cores * size->speed <= speed_of(host) * rounding &&
           machine->used_bytes + size->memory_bytes <= host->memory_bytes * rounding;
}

static struct machine *choose_machine(const struct cloud *cloud, const struct vm_size *size) {
    struct machine *best = NULL;
    double least = INFINITY;
    for (uint32_t i = 0; i < cloud->world->scenario->seller_count; i++) {
        struct machine *machine = &cloud->machines[i];
        double rank = has_room(machine, size) ? cloud->rank(cloud, machine) : INFINITY;
        if (rank < least) {
            least = rank;
            best = machine;
        }
    }
    return best;
}

static void settle_vm(struct cloud *cloud, struct vm *vm, struct machine *machine) {
    g_queue_push_tail_link(&machine->vms, &vm->on_machine);
    machine->used_speed += vm->size->cores * vm->size->speed;
    machine->used_bytes += vm->size->memory_bytes;
    cloud->next_machine = (machine->host->index + 1) % cloud->world->scenario->seller_count;
    vm->errand.host = machine->host;
    event_schedule(&cloud->world->events, &vm->boot,
                   world_now(cloud->world) + cloud->settings->boot_us);
}

static void place_vm(struct cloud *cloud, struct vm *vm) {
    struct machine *machine = choose_machine(cloud, vm->size);
    if (machine)
        settle_vm(cloud, vm, machine);
    else
        g_queue_push_tail_link(&cloud->homeless, &vm->on_machine);
}

static bool size_fits(const struct vm_size *size, const struct work_job *job) {
    return job->cores <= size->cores &&
           (size->memory_bytes == 0 || job->memory_bytes <= size->memory_bytes);
}

static void leave_idle(struct vm *vm) {
    if (vm->idle.data)
        g_queue_unlink(&vm->cloud->idle, &vm->idle);
    vm->idle.data = NULL;
}

static void give(struct vm *vm, struct work_task *task) {
    const struct world *world = vm->cloud->world;
    const struct work_job *job = task->job;
    uint32_t host = vm->errand.host->index;
    leave_idle(vm);
    errand_start(&vm->errand, task,
                 (struct errand_plan){
                     .cores = job->cores,
                     .speed = vm->size->speed,
                     .inbound_us = hosts_transfer_us(world, job->buyer, host, job->input_bytes),
                     .outbound_us = hosts_transfer_us(world, host, job->buyer, job->output_bytes),
                 });
}

/* The oldest task goes to the machine that has been idle longest, of those that it fits. */
static void dispatch(struct cloud *cloud) {
    for (struct work_task *task; (task = g_queue_peek_head(&cloud->tasks));) {
        GList *link = cloud->idle.head;
        while (link && !size_fits(((struct vm *)link->data)->size, task->job))
            link = link->next;
        if (world_now(cloud->world) > task->job->deadline_us)
            work_task_fail(cloud->world, task, WORK_EXPIRED);
        else if (link)
            give(link->data, task);
        else
            return;
        g_queue_pop_head(&cloud->tasks);
    }
}

static void on_vm_free(void *owner) {
    struct vm *vm = owner;
    vm->idle.data = vm;
    g_queue_push_tail_link(&vm->cloud->idle, &vm->idle);
    dispatch(vm->cloud);
}

static void on_errand_ended(void *owner, struct work_task *task) {
    (void)task;
    on_vm_free(owner);
}

static void on_job_arrived(void *state, struct work_job *job) {
    struct cloud *cloud = state;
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

static void restart_elsewhere(struct cloud *cloud, struct vm *vm) {
    struct work_task *task = errand_abort(&vm->errand);
    if (task && cloud->settings->resubmit)
        g_queue_push_head(&cloud->tasks, task);
    else if (task)
        work_task_fail(cloud->world, task, WORK_FAILED);
    event_cancel(&cloud->world->events, &vm->boot);
    leave_idle(vm);
    cloud->restarts += world_measuring(cloud->world);
    place_vm(cloud, vm);
}

/* No other machine has room for them, or they would be there. */
static void house_homeless(struct cloud *cloud, struct machine *machine) {
    for (GList *link = cloud->homeless.head, *next; link; link = next) {
        next = link->next;
        struct vm *vm = link->data;
        if (has_room(machine, vm->size)) {
            g_queue_unlink(&cloud->homeless, link);
            settle_vm(cloud, vm, machine);
        }
    }
}

static void on_host_changed(void *state, struct host *host) {
    struct cloud *cloud = state;
    if (host->group->buys)
        return;
    struct machine *machine = &cloud->machines[host->index];
    machine->used_speed = machine->used_bytes = 0;
    for (GList *link; (link = g_queue_pop_head_link(&machine->vms));)
        restart_elsewhere(cloud, link->data);
    if (host->up)
        house_homeless(cloud, machine);
    dispatch(cloud);
}

static const void *read_settings(const struct scenario *scenario, struct section *own) {
    struct settings *settings = section_new(own, struct settings, 1);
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
    const struct cloud *cloud = owner;
    uint32_t count = 0;
    for (uint32_t i = 0; i < cloud->world->scenario->seller_count; i++)
        count += cloud->machines[i].vms.length > 0;
    return count;
}

static void *start(struct world *world, const struct settings *settings, placement_rank *rank) {
    struct cloud *cloud = g_new(struct cloud, 1);
    *cloud = (struct cloud){.world = world,
                            .settings = settings,
                            .rank = rank,
                            .machines = g_new0(struct machine, world->scenario->seller_count),
                            .vms = g_new(struct vm, settings->vm_count)};
    for (uint32_t i = 0; i < world->scenario->seller_count; i++)
        cloud->machines[i].host = &world->hosts[i];
    for (uint32_t i = 0; i < settings->vm_count; i++) {
        struct vm *vm = &cloud->vms[i];
        *vm = (struct vm){.cloud = cloud,
                          .size = &settings->sizes[i % settings->size_count],
                          .errand = {.world = world, .ended = on_errand_ended, .owner = vm},
                          .boot = event_of(on_vm_free, vm),
                          .on_machine.data = vm};
        place_vm(cloud, vm);
    }
    statistics_gauge(world, "hosts_in_use", hosts_in_use, cloud);
    return cloud;
}

static void finish(void *state) {
    struct cloud *cloud = state;
    statistics_metric(cloud->world, "vm_restarts", (double)cloud->restarts);
    statistics_metric(cloud->world, "vms_without_host", cloud->homeless.length);
}

static void release(void *state) {
    struct cloud *cloud = state;
    g_queue_clear(&cloud->tasks);
    g_free(cloud->machines);
    g_free(cloud->vms);
    g_free(cloud);
}

#define DESKTOP_SCHEDULER(rank, suffix, rule)                                                      \
    static void *start_##rank(struct world *world, const void *settings) {                         \
        return start(world, settings, rank);                                                       \
    }                                                                                              \
    const struct scheduler desktop_##rank##_scheduler = {                                          \
        .name = "desktop-" suffix,                                                                 \
        .summary = "DesktopCloudSim: a virtual machine goes to " rule,                             \
        .section = "desktop",                                                                      \
        .read = read_settings,                                                                     \
        .start = start_##rank,                                                                     \
        .job_arrived = on_job_arrived,                                                             \
        .host_changed = on_host_changed,                                                           \
        .finish = finish,                                                                          \
        .free = release,                                                                           \
    }

DESKTOP_SCHEDULER(first_fit, "first-fit", "the first host with room (FCFS)");
DESKTOP_SCHEDULER(least_used, "least-used", "the least used host (FCFS)");
DESKTOP_SCHEDULER(most_vms, "most-vms", "the host with the most (greedy)");
DESKTOP_SCHEDULER(fewest_vms, "fewest-vms", "the host with the fewest (greedy)");
DESKTOP_SCHEDULER(round_robin, "round-robin", "the next host in turn");
