/* The simple part of HTCondor's requirements expressions. */
#pragma once

#include "job/json_file.h"

/* Reads comparisons joined by &&, and appends each to the array `require` in souk's terms. */
bool expression_to_requirements(const char *text, json_t *require, GError **error);
