#pragma once

#include "files/files.h"

/* Counts the bytes in kept/, in the background, and deletes nothing. */
void sweep_count(struct files *files);
