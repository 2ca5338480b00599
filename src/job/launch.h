/* Turns the command that a user gave into the one that a seller runs. Errors name no key. */
#pragma once

#include "job/recipe.h"

/* Where a task looks for programs; the list ends with NULL. */
extern const char *const launch_program_folders[];
/* The real path of a program, by name or absolute path, that this machine's sandbox can run; or
 * NULL. Free with g_free. */
char *launch_find_installed(const char *program);

/* A list of arguments, or a line. A line is split into words as by sh; one that needs a shell (for
 * a pipe, say) goes to `sh -c`, which `*through_shell` reports. Free with g_strfreev. */
char **launch_read_command(const json_t *given, bool *through_shell, GError **error);

/* The universe that the name of the recipe's program implies. */
enum universe launch_guess_universe(const struct recipe *recipe, const char *folder);

/* Adds to the inputs the file under `folder` that a command or its shell line starts with. */
void launch_send_script(struct recipe *recipe, const char *folder, char *const *command);

/* The same for the recipe's validator, which runs on this machine among the task's inputs. Fails if
 * it could not start, since it would then reject every result. */
bool launch_prepare_validator(struct recipe *recipe, const char *folder, GError **error);

/* Adds the program to the inputs if it is a file under `folder`, which may be NULL, and puts the
 * universe's launcher in front. `*arch` is the architecture of a binary that is sent, or NULL. */
bool launch_prepare(struct recipe *recipe, const char *folder, const char **arch, GError **error);

/* The relative path that the recipe's command starts with, if no input holds it; else NULL. Free
 * with g_free. */
char *launch_unsent_program(const struct recipe *recipe);
/* Adds a source to the inputs, unless one holds it. */
void launch_send(struct recipe *recipe, const char *source);
