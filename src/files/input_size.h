/* The total size of a job's local inputs, for showing how far a capture has come. A capture learns
 * it only at its end, so it is added up on another thread. */
#pragma once

#include "files/files.h"

struct job;

/* Needs `job` only during the call. */
struct input_size *input_size_new(struct files *files, const struct job *job);
/* 0 until it is known. What cannot be read is left out. */
uint64_t input_size_bytes(const struct input_size *size);
/* Stops the counting. Accepts NULL. */
void input_size_free(struct input_size *size);
