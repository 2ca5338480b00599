/* Where the files of a list of made inputs go in a task's working folder. The seller works that out
 * from the buyer's recipe, so the keeper can fill no other place. */
#pragma once

#include "files/package/made_list.h"
#include "files/package/tree_writer.h"

/* Borrows its arguments. It takes time in proportion to the list. NULL if that is malformed. */
struct made_inputs *made_inputs_new(struct bytes list, const struct task *task, GError **error);
void made_inputs_free(struct made_inputs *made); /* Accepts NULL. */

const struct made_list *made_inputs_list(const struct made_inputs *made);
/* Whether this one of the task's inputs, or its standard input, takes anything. */
bool made_inputs_has(const struct made_inputs *made, const struct task_input *input);
/* The file that is the task's standard input, or NULL. */
const struct tree_entry *made_inputs_stdin(const struct made_inputs *made);
/* Of what is to be laid out. */
uint64_t made_inputs_count(const struct made_inputs *made);
uint64_t made_inputs_bytes(const struct made_inputs *made);

/* Whether a made input takes the place of another input of this kind at `place`. Folders merge. For
 * ENTRY_FILE, false means that nothing at or below `place` is replaced. `made` may be NULL. */
bool made_inputs_replace(const struct made_inputs *made, const char *place, enum entry_kind kind);

/* Blocks. */
bool made_inputs_write(const struct made_inputs *made, const struct package *package,
                       struct tree_writer *writer, GError **error);
