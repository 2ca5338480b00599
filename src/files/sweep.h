/* Clearing kept/. files.h has the rest of it. */
#pragma once

#include "files/files.h"

/* Counts the bytes in kept/, in the background, and deletes nothing. */
void sweep_count(struct files *files);
