#include "emulator/study/sweep.h"

#include "emulator/model/scheduler.h"
#include "emulator/study/overlay_files.h"
#include "emulator/study/task_rows.h"
#include "job/json_file.h"
#include "job/units.h"

#include <sched.h>

#define SLICE_US (20 * MILLISECOND_US)
/* Sliced runs outnumber the threads, so only those that need little memory are sliced. */
enum { SLICED_HOSTS_MAX = 10000, SLICED_SIZE_MAX = 1000000 };

/* Where one cell stands. */
struct lane {
    struct cell *cell;
    uint32_t next_run, running;
    size_t first_turn; /* Counted through all cells, for dealing runs out to shards. */
};

/* One run of one cell. */
struct turn {
    struct lane *lane;
    uint32_t run;
    bool sliced;         /* It gives up its thread after each slice of time. */
    struct world *world; /* NULL until it starts. */
    int64_t spent_us;
};

/* `lock` guards the study's cells and all that changes here. */
struct sweep {
    struct study *study;
    const struct sweep_settings *settings;
    GMutex lock;
    GCond changed;
    struct lane *lanes; /* In the order in which they are handed out. */
    size_t first_open;  /* No earlier lane has a turn left to give. */
    GQueue paused;      /* Sliced turns, the one with the most time left first. */
    size_t turns_planned, turns_taken, turns_done;
    uint32_t threads_left;
    int last_core; /* The one that a thread last started on. */
    GError *failure;
};

/* A cell that runs until it is precise stays on one shard, which alone can tell when to stop. */
static bool is_wanted(const struct sweep *sweep, const struct lane *lane, uint32_t run) {
    size_t number = lane->first_turn + (lane->cell->precision > 0 ? 0 : run);
    return number % sweep->settings->shard.count == sweep->settings->shard.index - 1 &&
           !cell_has_run(lane->cell, run);
}

static bool has_turn(const struct sweep *sweep, struct lane *lane) {
    while (lane->next_run < lane->cell->runs_max && !is_wanted(sweep, lane, lane->next_run))
        lane->next_run++;
    return lane->next_run < lane->cell->runs_max;
}

/* Prefers a run that is certain to be needed, and otherwise runs ahead for a cell's precision. */
static struct lane *choose_lane(struct sweep *sweep) {
    size_t count = sweep->study->cell_count;
    while (sweep->first_open < count && !has_turn(sweep, &sweep->lanes[sweep->first_open]))
        sweep->first_open++;
    for (struct lane *lane = sweep->lanes + sweep->first_open; lane < sweep->lanes + count; lane++)
        if (has_turn(sweep, lane) && (lane->next_run < lane->cell->runs_min || !lane->running))
            return lane;
    return sweep->first_open < count ? &sweep->lanes[sweep->first_open] : NULL;
}

/* The last runs, one more than there are threads, share them so that all end together. */
static bool is_to_be_sliced(const struct sweep *sweep, const struct cell *cell) {
    uint32_t threads = sweep->settings->threads;
    return threads > 1 && sweep->turns_planned - sweep->turns_taken <= threads + 1 &&
           cell->precision == 0 && cell->scenario->host_count <= SLICED_HOSTS_MAX &&
           scenario_size(cell->scenario) <= SLICED_SIZE_MAX;
}

static struct turn *take_turn(struct sweep *sweep) {
    struct lane *lane = choose_lane(sweep);
    if (!lane)
        return g_queue_pop_head(&sweep->paused);
    struct turn turn = {lane, lane->next_run++, .sliced = is_to_be_sliced(sweep, lane->cell)};
    lane->running++;
    sweep->turns_planned += turn.run >= lane->cell->runs_min;
    sweep->turns_taken++;
    return g_memdup2(&turn, sizeof turn);
}

static void free_turn(void *pointer) {
    struct turn *turn = pointer;
    g_clear_pointer(&turn->world, world_free);
    g_free(turn);
}

/* At its pace so far. */
static double time_left_us(const struct turn *turn) {
    double done_us = (double)MAX(world_now(turn->world), 1);
    return (double)turn->spent_us * ((double)turn->world->scenario->duration_us / done_us - 1);
}

static int compare_turns(const void *a, const void *b, void *unused) {
    (void)unused;
    return (time_left_us(a) < time_left_us(b)) - (time_left_us(a) > time_left_us(b));
}

/* Returns whether the run is over. */
static bool advance(struct turn *turn) {
    const struct cell *cell = turn->lane->cell;
    if (!turn->world)
        turn->world = world_new(cell->scenario, cell_run_seed(cell, turn->run));
    int64_t started_us = g_get_monotonic_time();
    while (world_step(turn->world)) {
        int64_t spent_us = g_get_monotonic_time() - started_us;
        if (turn->sliced && spent_us >= SLICE_US) {
            turn->spent_us += spent_us;
            return false;
        }
    }
    return true;
}

/* Writes the run's own files, frees its world and returns its outcome. */
static json_t *conclude(const struct sweep *sweep, struct turn *turn, GError **error) {
    const struct cell *cell = turn->lane->cell;
    struct world *world = g_steal_pointer(&turn->world);
    g_autoptr(json_t) outcome = world_run(world, error);
    const char *folder = sweep->settings->rows_folder;
    bool done =
        outcome && (!folder || task_rows_write(world, folder, cell->index, turn->run, error));
    if (done && turn->run == 0 && sweep->settings->overlay_folder)
        done = overlay_files_write(world, sweep->settings->overlay_folder, cell->index, error);
    world_free(world);
    if (!done) {
        g_autofree char *label = params_describe(cell->params);
        g_prefix_error(error, "%s%s", label, *label ? ": " : "");
        return NULL;
    }
    if (turn->run == 0) {
        json_t *defaults = json_deep_copy(section_defaults(cell->scenario->root));
        json_object_set_new(outcome, "defaults", defaults);
    }
    return g_steal_pointer(&outcome);
}

/* Linux may leave new threads on their parent's core for half a second while others idle. This
 * only starts each on the next core: the kernel is free to move it afterwards. */
static void move_to_next_core(struct sweep *sweep) {
    cpu_set_t allowed, next;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    g_mutex_lock(&sweep->lock);
    do
        sweep->last_core = (sweep->last_core + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(sweep->last_core, &allowed));
    CPU_ZERO(&next);
    CPU_SET(sweep->last_core, &next);
    g_mutex_unlock(&sweep->lock);
    sched_setaffinity(0, sizeof next, &next);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static void record(struct sweep *sweep, const struct turn *turn, json_t *outcome, GError **error) {
    struct journal *journal = sweep->settings->journal;
    struct cell *cell = turn->lane->cell;
    if (outcome && (!journal || journal_append(journal, cell->index, turn->run, outcome, error)))
        cell_add_run(cell, turn->run, outcome);
    else if (!sweep->failure)
        sweep->failure = g_steal_pointer(error);
    turn->lane->running--;
    sweep->turns_done++;
}

static void *work(void *context) {
    struct sweep *sweep = context;
    move_to_next_core(sweep);
    g_mutex_lock(&sweep->lock);
    for (struct turn *turn; !sweep->failure && (turn = take_turn(sweep));) {
        g_mutex_unlock(&sweep->lock);
        g_autoptr(GError) error = NULL;
        bool over = advance(turn);
        g_autoptr(json_t) outcome = over ? conclude(sweep, turn, &error) : NULL;
        g_mutex_lock(&sweep->lock);
        if (over) {
            record(sweep, turn, outcome, &error);
            free_turn(turn);
        } else {
            g_queue_insert_sorted(&sweep->paused, turn, compare_turns, NULL);
        }
    }
    sweep->threads_left--;
    g_cond_signal(&sweep->changed);
    g_mutex_unlock(&sweep->lock);
    return NULL;
}

static void draw_progress(const struct sweep *sweep, int64_t elapsed_us) {
    static const char full[] = "##############################";
    enum { WIDTH = sizeof full - 1 };
    double share = (double)sweep->turns_done / (double)MAX(sweep->turns_planned, 1);
    char text[UNITS_TEXT_SIZE];
    fprintf(stderr, "\r\033[K[%-*.*s] %zu of %zu runs, %s", WIDTH, (int)(share * WIDTH), full,
            sweep->turns_done, sweep->turns_planned,
            units_format_duration(elapsed_us / SECOND_US * SECOND_US, text));
    if (share > 0) {
        int64_t left_s = (int64_t)ceil(seconds_of(elapsed_us) * (1 - share) / share);
        fprintf(stderr, ", about %s left", units_format_duration(left_s * SECOND_US, text));
    }
}

static void show_progress(struct sweep *sweep) {
    int64_t started_us = g_get_monotonic_time();
    g_mutex_lock(&sweep->lock);
    while (sweep->threads_left > 0)
        if (!g_cond_wait_until(&sweep->changed, &sweep->lock,
                               g_get_monotonic_time() + SECOND_US / 4))
            draw_progress(sweep, g_get_monotonic_time() - started_us);
    g_mutex_unlock(&sweep->lock);
    fputs("\r\033[K", stderr);
}

/* Longest first, so that no core is left alone with a long run at the end. */
static int compare_lanes(const void *a, const void *b) {
    const struct cell *first = ((const struct lane *)a)->cell,
                      *second = ((const struct lane *)b)->cell;
    double excess = scenario_size(second->scenario) - scenario_size(first->scenario);
    return excess != 0 ? (excess > 0) - (excess < 0) : (int)first->index - (int)second->index;
}

/* Returns the most runs that could go on at once. */
static size_t plan_lanes(struct sweep *sweep) {
    size_t turns = 0, possible = 0;
    for (size_t i = 0; i < sweep->study->cell_count; i++) {
        struct cell *cell = &sweep->study->cells[i];
        sweep->lanes[i] = (struct lane){.cell = cell, .first_turn = turns};
        turns += cell_turns(cell);
        possible += cell->runs_max;
        for (uint32_t run = 0; run < cell->runs_min; run++)
            sweep->turns_planned += is_wanted(sweep, &sweep->lanes[i], run);
    }
    qsort(sweep->lanes, sweep->study->cell_count, sizeof *sweep->lanes, compare_lanes);
    return possible;
}

bool sweep_run(struct study *study, const struct sweep_settings *settings, GError **error) {
    struct lane *lanes = g_new0(struct lane, study->cell_count);
    struct sweep sweep = {
        .study = study, .settings = settings, .lanes = lanes, .last_core = sched_getcpu() - 1};
    g_mutex_init(&sweep.lock);
    g_cond_init(&sweep.changed);
    size_t possible = plan_lanes(&sweep);
    uint32_t count = sweep.threads_left = (uint32_t)MIN(settings->threads, possible);
    GThread **threads = g_new(GThread *, count);
    for (uint32_t i = 0; i < count; i++)
        threads[i] = g_thread_new("sweep", work, &sweep);
    if (settings->show_progress)
        show_progress(&sweep);
    for (uint32_t i = 0; i < count; i++)
        g_thread_join(threads[i]);
    g_free(threads);
    g_queue_clear_full(&sweep.paused, free_turn);
    g_free(lanes);
    g_cond_clear(&sweep.changed);
    g_mutex_clear(&sweep.lock);
    if (sweep.failure)
        g_propagate_error(error, sweep.failure);
    return !sweep.failure;
}
