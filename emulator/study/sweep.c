#include "emulator/study/sweep.h"

#include "emulator/model/scheduler.h"
#include "emulator/study/overlay_files.h"
#include "emulator/study/task_rows.h"
#include "job/json_file.h"
#include "job/units.h"

struct turn {
    size_t cell;
    uint32_t run;
};

/* Where one cell stands. */
struct lane {
    uint32_t next_run, running;
    size_t first_turn; /* Counted through all cells, for dealing runs out to shards. */
};

/* `lock` guards the study's cells and all that changes here. */
struct sweep {
    struct study *study;
    const struct sweep_settings *settings;
    GMutex lock;
    GCond changed;
    struct lane *lanes;
    size_t first_open; /* No earlier cell has a turn left to give. */
    size_t turns_planned, turns_done;
    uint32_t threads_left;
    GError *failure;
};

/* A cell that runs until it is precise stays on one shard, which alone can tell when to stop. */
static bool is_wanted(const struct sweep *sweep, struct turn turn) {
    const struct cell *cell = &sweep->study->cells[turn.cell];
    size_t number = sweep->lanes[turn.cell].first_turn + (cell->precision > 0 ? 0 : turn.run);
    return number % sweep->settings->shard.count == sweep->settings->shard.index - 1 &&
           !cell_has_run(cell, turn.run);
}

static bool has_turn(struct sweep *sweep, size_t index) {
    struct lane *lane = &sweep->lanes[index];
    uint32_t runs_max = sweep->study->cells[index].runs_max;
    while (lane->next_run < runs_max && !is_wanted(sweep, (struct turn){index, lane->next_run}))
        lane->next_run++;
    return lane->next_run < runs_max;
}

/* Prefers a run that is certain to be needed, and otherwise runs ahead for a cell's precision. */
static bool take_turn(struct sweep *sweep, struct turn *turn) {
    const struct study *study = sweep->study;
    while (sweep->first_open < study->cell_count && !has_turn(sweep, sweep->first_open))
        sweep->first_open++;
    if (sweep->failure || sweep->first_open == study->cell_count)
        return false;
    turn->cell = sweep->first_open;
    for (size_t i = sweep->first_open; i < study->cell_count; i++) {
        const struct lane *lane = &sweep->lanes[i];
        if (has_turn(sweep, i) && (lane->next_run < study->cells[i].runs_min || !lane->running)) {
            turn->cell = i;
            break;
        }
    }
    turn->run = sweep->lanes[turn->cell].next_run++;
    sweep->lanes[turn->cell].running++;
    sweep->turns_planned += turn->run >= study->cells[turn->cell].runs_min;
    return true;
}

static json_t *carry_out(const struct sweep *sweep, struct turn turn, GError **error) {
    const struct cell *cell = &sweep->study->cells[turn.cell];
    struct world *world = world_new(cell->scenario, cell_run_seed(cell, turn.run));
    g_autoptr(json_t) outcome = world_run(world, error);
    const char *folder = sweep->settings->rows_folder;
    bool done = outcome && (!folder || task_rows_write(world, folder, turn.cell, turn.run, error));
    if (done && turn.run == 0 && sweep->settings->overlay_folder)
        done = overlay_files_write(world, sweep->settings->overlay_folder, turn.cell, error);
    world_free(world);
    if (!done) {
        g_autofree char *label = params_describe(cell->params);
        g_prefix_error(error, "%s%s", label, *label ? ": " : "");
        return NULL;
    }
    if (turn.run == 0) {
        json_t *defaults = json_deep_copy(section_defaults(cell->scenario->root));
        json_object_set_new(outcome, "defaults", defaults);
    }
    return g_steal_pointer(&outcome);
}

static void *work(void *context) {
    struct sweep *sweep = context;
    struct journal *journal = sweep->settings->journal;
    g_mutex_lock(&sweep->lock);
    for (struct turn turn; take_turn(sweep, &turn);) {
        g_mutex_unlock(&sweep->lock);
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) outcome = carry_out(sweep, turn, &error);
        g_mutex_lock(&sweep->lock);
        if (outcome && (!journal || journal_append(journal, turn.cell, turn.run, outcome, &error)))
            cell_add_run(&sweep->study->cells[turn.cell], turn.run, outcome);
        else if (!sweep->failure)
            sweep->failure = g_steal_pointer(&error);
        sweep->lanes[turn.cell].running--;
        sweep->turns_done++;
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

/* Returns the most runs that could go on at once. */
static size_t plan_lanes(struct sweep *sweep) {
    size_t turns = 0, possible = 0;
    for (size_t i = 0; i < sweep->study->cell_count; i++) {
        const struct cell *cell = &sweep->study->cells[i];
        sweep->lanes[i].first_turn = turns;
        turns += cell_turns(cell);
        possible += cell->runs_max;
        for (uint32_t run = 0; run < cell->runs_min; run++)
            sweep->turns_planned += is_wanted(sweep, (struct turn){i, run});
    }
    return possible;
}

bool sweep_run(struct study *study, const struct sweep_settings *settings, GError **error) {
    struct lane *lanes = g_new0(struct lane, study->cell_count);
    struct sweep sweep = {.study = study, .settings = settings, .lanes = lanes};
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
    g_free(lanes);
    g_cond_clear(&sweep.changed);
    g_mutex_clear(&sweep.lock);
    if (sweep.failure)
        g_propagate_error(error, sweep.failure);
    return !sweep.failure;
}
