#include "emulator/model/bandwidth.h"

#include <math.h>

/* A flow goes in slices, and a pipe that is ahead waits for the others after each. So a flow that
 * is slow at one end leaves the rest of its share at the other end to other flows. */
enum { SLICE_BYTES_MIN = 1 << 20, SLICES_MAX = 64 };

static int compare_ends(const void *a, const void *b) {
    const struct flow_leg *first = a, *second = b;
    if (first->end_bytes != second->end_bytes)
        return first->end_bytes < second->end_bytes ? -1 : 1;
    return (first->number > second->number) - (first->number < second->number);
}

static int leg_count(const struct pipe_tier *tier) {
    return tier->legs ? g_tree_nnodes(tier->legs) : 0;
}

static struct pipe_tier *moving_tier(struct pipe *pipe) {
    return leg_count(&pipe->first) > 0 ? &pipe->first : &pipe->spare;
}

static struct pipe_tier *tier_of(const struct flow_leg *leg) {
    return leg->spare ? &leg->pipe->spare : &leg->pipe->first;
}

static struct flow_leg *first_to_end(const struct pipe_tier *tier) {
    return g_tree_node_key(g_tree_node_first(tier->legs));
}

static void count_carried(struct pipe *pipe) {
    struct pipe_tier *tier = moving_tier(pipe);
    if (leg_count(tier) > 0)
        tier->carried_bytes += pipe->bytes_per_s / leg_count(tier) *
                               seconds_of(pipe->events->now_us - pipe->counted_us);
    pipe->counted_us = pipe->events->now_us;
}

static double left_bytes(const struct flow_leg *leg) {
    return fmax(leg->end_bytes - tier_of(leg)->carried_bytes, 0);
}

static void await_next_end(struct pipe *pipe) {
    const struct pipe_tier *tier = moving_tier(pipe);
    int64_t due_us = NEVER_US;
    if (leg_count(tier) > 0)
        due_us = pipe->events->now_us + microseconds_of(left_bytes(first_to_end(tier)) *
                                                        leg_count(tier) / pipe->bytes_per_s);
    event_schedule(pipe->events, &pipe->next_end, due_us);
}

/* Returns the bytes that the pipe had yet to carry. */
static double leave_pipe(struct flow_leg *leg) {
    count_carried(leg->pipe);
    g_tree_remove(tier_of(leg)->legs, leg);
    leg->flow = NULL;
    await_next_end(leg->pipe);
    return left_bytes(leg);
}

static bool is_limited(const struct flow_leg *leg) {
    return leg->pipe && isfinite(leg->bytes_per_s);
}

static void on_next_end(void *owner);

static void enter_pipe(struct flow *flow, struct flow_leg *leg) {
    struct pipe *pipe = leg->pipe;
    if (!pipe->events)
        *pipe = (struct pipe){.events = flow->events, .next_end = event_of(on_next_end, pipe)};
    count_carried(pipe);
    pipe->bytes_per_s = leg->bytes_per_s;
    struct pipe_tier *tier = tier_of(leg);
    if (!tier->legs)
        tier->legs = g_tree_new(compare_ends);
    leg->flow = flow;
    leg->end_bytes = tier->carried_bytes + flow->slice_bytes;
    leg->number = pipe->legs_started++;
    g_tree_insert(tier->legs, leg, NULL);
    await_next_end(pipe);
}

static void start_slice(struct flow *flow) {
    flow->slice_bytes = fmin(flow->unsent_bytes, flow->slice_bytes_max);
    flow->unsent_bytes -= flow->slice_bytes;
    for (size_t i = 0; i < FLOW_PIPES_MAX; i++)
        if (is_limited(&flow->legs[i]))
            enter_pipe(flow, &flow->legs[i]);
}

static void on_next_end(void *owner) {
    struct flow_leg *leg = first_to_end(moving_tier(owner));
    struct flow *flow = leg->flow;
    leave_pipe(leg);
    if (flow_is_moving(flow))
        return;
    if (flow->unsent_bytes > 0)
        start_slice(flow);
    else
        flow->ended(flow->owner);
}

bool flow_start(struct flow *flow, double bytes) {
    g_assert(!flow_is_moving(flow));
    unsigned limits = 0;
    for (size_t i = 0; i < FLOW_PIPES_MAX; i++)
        limits += is_limited(&flow->legs[i]);
    if (limits == 0 || bytes <= 0)
        return false;
    flow->unsent_bytes = bytes;
    flow->slice_bytes_max = limits == 1 ? bytes : fmax(SLICE_BYTES_MIN, ceil(bytes / SLICES_MAX));
    start_slice(flow);
    return true;
}

bool flow_is_moving(const struct flow *flow) {
    for (size_t i = 0; i < FLOW_PIPES_MAX; i++)
        if (flow->legs[i].flow)
            return true;
    return false;
}

double flow_stop(struct flow *flow) {
    if (!flow_is_moving(flow))
        return 0;
    double left = 0;
    for (size_t i = 0; i < FLOW_PIPES_MAX; i++)
        if (flow->legs[i].flow)
            left = fmax(left, leave_pipe(&flow->legs[i]));
    return left + flow->unsent_bytes;
}

void pipe_clear(struct pipe *pipe) {
    g_clear_pointer(&pipe->first.legs, g_tree_unref);
    g_clear_pointer(&pipe->spare.legs, g_tree_unref);
}
