#include "files/copier.h"

#include "files/disk.h"

#include <errno.h>

enum { STEP_BYTES = 4 << 20 };

struct copier {
    int from, to;
    uint64_t size;
    GThread *thread; /* NULL if one step was all. */
    GMutex lock;
    GCond progressed;
    uint64_t copied;
    int failure; /* An errno. */
};

static void *copy(void *owner) {
    struct copier *copier = owner;
    bool going = true;
    for (uint64_t done = 0; going && done < copier->size; done += STEP_BYTES) {
        uint64_t step = MIN(copier->size - done, (uint64_t)STEP_BYTES);
        int failure = disk_copy(copier->from, done, step, copier->to) ? 0 : errno;
        g_mutex_lock(&copier->lock);
        if (failure)
            copier->failure = failure;
        else
            copier->copied += step;
        going = copier->failure == 0;
        g_cond_signal(&copier->progressed);
        g_mutex_unlock(&copier->lock);
        disk_start_writeback(copier->to);
    }
    return NULL;
}

struct copier *copier_start(int from, int to, uint64_t size) {
    struct copier *copier = g_new(struct copier, 1);
    *copier = (struct copier){.from = from, .to = to, .size = size};
    g_mutex_init(&copier->lock);
    g_cond_init(&copier->progressed);
    if (size <= STEP_BYTES || !(copier->thread = g_thread_try_new("copier", copy, copier, NULL)))
        copy(copier);
    return copier;
}

uint64_t copier_await(struct copier *copier, uint64_t offset) {
    g_mutex_lock(&copier->lock);
    while (copier->copied <= offset && copier->failure == 0)
        g_cond_wait(&copier->progressed, &copier->lock);
    int failure = copier->failure;
    uint64_t copied = failure ? 0 : copier->copied;
    g_mutex_unlock(&copier->lock);
    errno = failure;
    return copied;
}

void copier_free(struct copier *copier) {
    g_mutex_lock(&copier->lock);
    copier->failure = ECANCELED;
    g_mutex_unlock(&copier->lock);
    if (copier->thread)
        g_thread_join(copier->thread);
    g_cond_clear(&copier->progressed);
    g_mutex_clear(&copier->lock);
    g_free(copier);
}
