/* Figures, their names and JSON as text. The caller frees each result. */
#pragma once

#include "emulator/model/estimate.h"

/* Indented, with a final newline. */
char *report_json(const json_t *json);

/* "permanence (s)" for "permanence_s". */
char *figure_heading(const char *name);
/* About four significant digits, with no exponent for everyday sizes. */
char *number_text(double value);
/* Such as "312.4 ± 1.7". */
char *estimate_text(struct estimate figure);
