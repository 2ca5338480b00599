/* The report: one HTML page that needs no other file, no script and no network. */
#pragma once

#include "emulator/report/plots.h"

char *page_of(const struct view *view, const GPtrArray *plots);
