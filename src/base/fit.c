#include "base/fit.h"

enum { FIT_POINTS_MIN = 3 };

void fit_add(struct fit *fit, double t) {
    double n = ++fit->count, step_t = t - fit->mean_t;
    fit->mean_t += step_t / n;
    fit->mean_n += (n - fit->mean_n) / n;
    fit->spread_t += step_t * (t - fit->mean_t);
    fit->spread_tn += step_t * (n - fit->mean_n);
}

bool fit_solve(const struct fit *fit, double *r_infinity, double *n_half) {
    if (fit->count < FIT_POINTS_MIN || fit->spread_t <= 0)
        return false;
    *r_infinity = fit->spread_tn / fit->spread_t;
    *n_half = *r_infinity * fit->mean_t - fit->mean_n;
    return true;
}
