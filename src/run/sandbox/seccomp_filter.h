/* The system calls that a sandbox refuses. */
#pragma once

#include "util/error.h"

/* Returns a file that holds the seccomp program, ready to be read from its start, or -1. */
int seccomp_filter_compile(GError **error);
