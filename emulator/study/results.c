#include "emulator/study/results.h"

#include "emulator/study/comparison.h"
#include "emulator/study/summary.h"

json_t *study_results(const struct study *study) {
    json_t *cells = json_array(), *details = json_array();
    for (size_t i = 0; i < study->cell_count; i++) {
        g_assert(study->cells[i].summary);
        json_array_append(cells, study->cells[i].summary);
        json_array_append(details, study->cells[i].details);
    }
    return json_pack("{sssOsosososo}", "version", study->version, "scenario", study->document,
                     "cells", cells, "best_mac", summary_best_macs(cells), "comparisons",
                     comparisons_of(study), "details", details);
}
