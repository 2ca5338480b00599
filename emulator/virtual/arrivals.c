#include "emulator/virtual/arrivals.h"

void arrival_begin(struct node *keeper, struct arrival *arrival) {
    arrival->in_node.data = arrival;
    g_queue_push_head_link(&node_files(keeper)->arrivals, &arrival->in_node);
}

void arrival_end(struct node *keeper, struct arrival *arrival) {
    if (g_steal_pointer(&arrival->in_node.data))
        g_queue_unlink(&keeper->files->arrivals, &arrival->in_node);
}

int64_t arrival_wait_us(const struct node *keeper, const struct id *job, double share) {
    for (const GList *at = keeper->files ? keeper->files->arrivals.head : NULL; at; at = at->next) {
        const struct arrival *arrival = at->data;
        if (id_equal(&arrival->job, job))
            return arrival->share >= share ? 0 : CLAMP(arrival->step_us, MILLISECOND_US, SECOND_US);
    }
    return 0;
}
