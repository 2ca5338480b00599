/* The results of a finished study. */
#pragma once

#include "emulator/study/study.h"

/* What results.json holds. Every cell must have its summary. */
json_t *study_results(const struct study *study);
