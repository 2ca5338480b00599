/* What `souk` shows to people. Whatever passes through here stays text on a terminal, whoever
 * wrote it. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* A copy of `text` with '?' for bytes that are not UTF-8, and for controls and marks of direction.
 */
char *printable(const char *text);

/* One line on standard output. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* "souk: " and one line on standard error. */
void print_note(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_json(const json_t *value);

struct grid;

/* `headings` are separated by '|', and one that starts with '>' is set to the right. */
struct grid *grid_new(const char *headings);
/* Two columns with no headings. */
struct grid *grid_of_fields(void);
/* Fills the grid row by row. */
void grid_cell(struct grid *grid, const char *format, ...) G_GNUC_PRINTF(2, 3);
void grid_field(struct grid *grid, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* A field for each member of `object` that says something, and of the objects in it. */
void grid_members(struct grid *grid, const json_t *object);
/* Prints it, leaving out columns that are empty throughout, and frees it. */
void grid_print(struct grid *grid);

/* Returned by value, so that `short_id(id).text` can be an argument of printf. */
struct phrase {
    char text[80];
};

struct phrase short_id(const char *id);
/* These are empty for null. */
struct phrase duration_phrase(const json_t *seconds);
struct phrase size_phrase(const json_t *bytes);
/* An ISO 8601 time, in the local zone. */
struct phrase time_phrase(const char *time);
struct phrase number_phrase(long long number);
/* "1 task", "2 tasks". */
struct phrase count_phrase(long long count, const char *noun);

/* An answer's members, or "", 0 and false where it has none. */
const char *text_at(const json_t *object, const char *key);
long long integer_at(const json_t *object, const char *key);
bool true_at(const json_t *object, const char *key);
/* A peer's name, or else its short id. */
struct phrase peer_phrase(const json_t *peer);
/* A list of texts, or of bytes as in job/json_file.h, joined. Free with g_free. */
char *list_text(const json_t *list, const char *separator);
/* The same as words that a shell would read back. */
char *words_text(const json_t *list);

/* Prints the items of a JSON array as they come, so that a long list needs little memory. */
void print_json_item(const json_t *item, size_t index);
void print_json_end(size_t count);

/* What a job is known by: its name, or else its program. */
const char *job_label(const json_t *job);
/* What a job's terms ask of a machine, beyond one core. Free with g_free. */
char *needs_text(const json_t *terms);
