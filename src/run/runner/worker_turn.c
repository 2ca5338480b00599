#include "run/runner/worker_turn.h"

#include <event2/event.h>

static const struct timeval last_moment = {.tv_usec = 100000};

struct worker_turn {
    struct run_context *shared;
    struct task_files *files;
    struct worker_parts parts;
    struct worker *worker;
    bool is_warm, has_grace;
    struct event *stopping; /* During the last moment. */
};

struct worker_turn *worker_turn_begin(struct run_context *shared, const struct call *call,
                                      uint32_t index, struct task_files *files,
                                      struct worker_parts parts,
                                      const struct sandbox_events *events, void *owner) {
    uint32_t own_index;
    task_files_recipe(files, &own_index);
    uint32_t first_task = index - own_index;
    struct worker *warm = worker_pool_take(shared->workers, call, first_task);
    struct worker_turn *turn = g_new(struct worker_turn, 1);
    *turn = (struct worker_turn){
        .shared = shared,
        .files = files,
        .parts = parts,
        .worker = warm ? warm : worker_new(shared->workers, call, first_task),
        .is_warm = warm != NULL,
    };
    task_files_set_placed(files, turn->worker->placed);
    if (warm) {
        *parts.spec = warm->spec;
        *parts.folder = warm->folder;
        warm->folder.name[0] = '\0';
        *parts.sandbox = g_steal_pointer(&warm->sandbox);
        sandbox_hand_over(*parts.sandbox, events, owner);
    }
    return turn;
}

void worker_turn_end(struct worker_turn *turn, bool is_sound) {
    if (turn && *turn->parts.sandbox) {
        struct worker *worker = g_steal_pointer(&turn->worker);
        worker->sandbox = g_steal_pointer(turn->parts.sandbox);
        worker->folder = *turn->parts.folder;
        turn->parts.folder->name[0] = '\0';
        worker_pool_put(worker, is_sound);
    }
    worker_turn_free(turn);
}

void worker_turn_free(struct worker_turn *turn) {
    if (!turn)
        return;
    g_clear_pointer(&turn->stopping, event_free);
    worker_free(turn->worker);
    g_free(turn);
}

bool worker_turn_is_warm(const struct worker_turn *turn) {
    return turn && turn->is_warm;
}

void worker_turn_note_started(struct worker_turn *turn) {
    turn->worker->spec = *turn->parts.spec;
    turn->worker->trees = g_steal_pointer(turn->parts.trees);
    turn->worker->allocation = *turn->parts.allocation;
    *turn->parts.allocation = (struct allocation){0};
}

void worker_turn_note_memory(struct worker_turn *turn, uint64_t bytes) {
    turn->worker->memory_bytes = bytes;
}

uint64_t worker_turn_memory_bytes(const struct worker_turn *turn) {
    return turn->worker->memory_bytes;
}

bool worker_turn_needs_files(const struct worker_turn *turn) {
    struct id own_inputs = task_files_own_inputs(turn->files);
    return !id_equal(&own_inputs, &turn->worker->own_inputs) ||
           task_files_declares_files(turn->files);
}

void worker_turn_note_laid_out(struct worker_turn *turn) {
    turn->worker->own_inputs = task_files_own_inputs(turn->files);
}

void worker_turn_clear_up(struct worker_turn *turn, const struct task *task, int work) {
    placed_inputs_remove_declared(turn->worker->placed, task->outputs, work);
    placed_inputs_remove_declared(turn->worker->placed, task->temporaries, work);
}

static void on_last_moment_over(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct worker_turn *turn = owner;
    sandbox_stop_run(*turn->parts.sandbox, turn->has_grace);
}

void worker_turn_stop(struct worker_turn *turn, bool grace) {
    if (turn->stopping) {
        sandbox_stop_run(*turn->parts.sandbox, grace);
        return;
    }
    turn->has_grace = grace;
    turn->stopping = evtimer_new(turn->shared->base, on_last_moment_over, turn);
    evtimer_add(turn->stopping, &last_moment);
}

void worker_turn_note_executed(struct worker_turn *turn) {
    g_clear_pointer(&turn->stopping, event_free);
}
