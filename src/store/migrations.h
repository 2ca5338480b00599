/* The tables of the state file, and the steps that bring an older file up to date. The encoded rows
 * in them are never rewritten: market/row.c reads every earlier layout. Only src/store includes
 * this. */
#pragma once

#include "home/home.h"

#include <sqlite3.h>

/* Step N turns format N into format N + 1, and format 0 is an empty file. Ends with NULL. A step
 * that has been released is never edited. */
extern const char *const migration_steps[];

/* Applies the `steps` that the file lacks, all or none. Refuses a file of a later format. */
bool migrations_apply(sqlite3 *db, const char *const *steps, GError **error);
