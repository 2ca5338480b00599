/* Classic mode against a queueing model that shares no code with the market and has no network.
 *
 * In the model an idle seller polls once a cooldown, and as soon as it finishes. A poll takes the
 * oldest unsettled job that has given fewer than MAC seats, and every run goes on to its end.
 * SOUK_FULL=1 compares more cells, for longer. */
#include "emulator/model/replication.h"
#include "emulator/schedulers.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct cell {
    int sellers, mac;
    double rate_per_min, mean_s, sd_s, cooldown_s;
};

struct model_job {
    double arrived_s, settled_s;
    int seats;
};

static double draw_normal(struct random *random, double mean, double sd) {
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return fmax(0, mean + sd * radius * cos(2 * M_PI * random_uniform(random)));
}

static int soonest(const double *polls_s, int count) {
    int first = 0;
    for (int i = 1; i < count; i++)
        first = polls_s[i] < polls_s[first] ? i : first;
    return first;
}

static double model_permanence_s(const struct cell *cell, int job_count) {
    struct random random = {1};
    struct model_job *jobs = g_new(struct model_job, job_count);
    double *polls_s = g_new(double, cell->sellers);
    double arrived_s = 0;
    for (int i = 0; i < job_count; i++) {
        arrived_s += random_exponential(&random, 60 / cell->rate_per_min);
        jobs[i] = (struct model_job){arrived_s, INFINITY, 0};
    }
    for (int i = 0; i < cell->sellers; i++)
        polls_s[i] = cell->cooldown_s * random_uniform(&random);

    for (int oldest = 0; oldest < job_count;) {
        double *poll_s = &polls_s[soonest(polls_s, cell->sellers)];
        struct model_job *job = &jobs[oldest];
        if (job->seats == cell->mac || job->settled_s <= *poll_s) {
            oldest++;
        } else if (job->arrived_s > *poll_s) {
            *poll_s += cell->cooldown_s;
        } else {
            *poll_s += draw_normal(&random, cell->mean_s, cell->sd_s);
            job->settled_s = fmin(job->settled_s, *poll_s);
            job->seats++;
        }
    }
    double total_s = 0;
    int warmup = job_count / 10;
    for (int i = warmup; i < job_count; i++)
        total_s += jobs[i].settled_s - jobs[i].arrived_s;
    g_free(jobs);
    g_free(polls_s);
    return total_s / (job_count - warmup);
}

static double emulated_permanence_s(const struct cell *cell, int job_count) {
    json_t *json = json_pack(
        "{s:f, s:{s:i}, s:{s:{s:f}, s:{s:s, s:f, s:f}}, s:{s:s, s:f, s:i}}", "duration",
        60 * job_count / cell->rate_per_min, "hosts", "count", cell->sellers, "classes", "arrivals",
        "rate", cell->rate_per_min, "runtime", "distribution", "normal", "mean", cell->mean_s, "sd",
        cell->sd_s, "market", "mode", "classic", "cooldown", cell->cooldown_s, "mac", cell->mac);
    struct scenario *scenario = scenario_read(json, schedulers, NULL);
    assert_non_null(scenario);
    struct replication *replication = replication_new(scenario, 1);
    json_t *outcome = replication_run(replication, NULL);
    double mean_s = NAN;
    json_unpack(outcome, "{s:{s:{s:F}}}", "times", "permanence_s", "mean", &mean_s);
    json_decref(outcome);
    replication_free(replication);
    scenario_free(scenario);
    json_decref(json);
    return mean_s;
}

static void test_permanence_is_within_1_5_percent_of_the_model(void **state) {
    (void)state;
    static const struct cell cells[] = {
        {60, 2, 4, 150, 20, 60},   {100, 1, 5, 120, 30, 30},  {100, 4, 10, 120, 15, 120},
        {50, 4, 1, 600, 100, 300}, {150, 5, 6, 200, 60, 60},  {500, 3, 20, 240, 40, 200},
        {300, 3, 5, 300, 40, 120}, {300, 3, 6, 600, 40, 120},
    };
    bool full = g_getenv("SOUK_FULL") != NULL, near = true;
    for (size_t i = 0; i < (full ? G_N_ELEMENTS(cells) : 1); i++) {
        const struct cell *cell = &cells[i];
        double model_s = model_permanence_s(cell, full ? 100000 : 10000);
        double emulated_s = emulated_permanence_s(cell, full ? 6000 : 800);
        print_message("%d sellers, %g a minute, %g +- %g s, cooldown %g, MAC %d: "
                      "model %.1f s, emulated %.1f s (%+.2f%%)\n",
                      cell->sellers, cell->rate_per_min, cell->mean_s, cell->sd_s, cell->cooldown_s,
                      cell->mac, model_s, emulated_s, 100 * (emulated_s / model_s - 1));
        near &= fabs(emulated_s / model_s - 1) <= 0.015;
    }
    assert_true(near);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_permanence_is_within_1_5_percent_of_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
