/* Shows a study's results, as study_results gives them, on a terminal and in files. */
#pragma once

#include "util/json_file.h"

/* These two write to standard output. */
void report_print(const json_t *results);
/* An object of plain values, or of objects of them, a line each. */
void report_print_facts(const json_t *facts);

/* results.csv, results.json, report.html and an SVG file for each plot. */
bool report_write(const json_t *results, const char *folder, GError **error);
