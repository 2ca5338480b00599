/* Aligned columns on standard output. Cells pass through printable(). */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct grid;

/* `headings` are separated by '|', and one that starts with '>' is set to the right. */
struct grid *grid_new(const char *headings);
/* Two columns with no headings. */
struct grid *grid_of_fields(void);
/* Fills the grid row by row. */
void grid_cell(struct grid *grid, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* A cell that is empty for 0. */
void grid_count(struct grid *grid, long long count);
void grid_field(struct grid *grid, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* A field for each member of `object` that says something, and of the objects in it. */
void grid_members(struct grid *grid, const json_t *object);
/* Prints it, leaving out columns that are empty throughout, and frees it. */
void grid_print_and_free(struct grid *grid);
