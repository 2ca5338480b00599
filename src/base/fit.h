/* Hockney's model of an array's progress, fitted by least squares: n(t) = r_infinity * t - n_half,
 * where n(t) tasks have succeeded t seconds after submission. */
#pragma once

#include <stdbool.h>

/* Starts zeroed. The moments are updated a point at a time, which keeps them accurate. */
struct fit {
    double count, mean_t, mean_n, spread_t, spread_tn;
};

/* Takes the time of each success, in order. */
void fit_add(struct fit *fit, double t);
/* False with fewer than three successes, or if all came at one instant. */
bool fit_solve(const struct fit *fit, double *r_infinity, double *n_half);
