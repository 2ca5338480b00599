/* Whether schedulers differ. Cells that differ only in their scheduler are rivals, and so are the
 * rows of "cells" when they set one. Rivals' runs are paired by seed. */
#pragma once

#include "emulator/study/study.h"

#define COMPARISON_LEVEL 0.05

/* Once every cell has its details: an entry for each set of rivals with two runs or more, and each
 * figure in "compare". Unless every rival has the figure, it has only "figure" and "params".
 *   {"figure", "runs", "params": what the rivals share,
 *    "rivals": [{"name", "median", "mean_rank"}],
 *    "friedman": {"chi_squared", "degrees_of_freedom", "p"}, with three rivals or more,
 *    "wilcoxon": [{"a", "b", "median_difference", "w", "p", "p_bonferroni", "differ"}]} */
json_t *comparisons_of(const struct study *study);
