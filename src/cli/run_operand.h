/* The first operand of `souk run` is either a job file or a program. */
#pragma once

#include <stdbool.h>

bool names_job_file(const char *path);
