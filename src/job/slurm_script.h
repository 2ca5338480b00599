/* A Slurm batch script is not a job file, but its #SBATCH lines tell which options its user needs.
 */
#pragma once

/* Several lines: the souk command that the script means, and what that command leaves out. NULL if
 * `text` has no #SBATCH line where sbatch would read one. Free with g_free. */
char *slurm_script_advice(const char *path, const char *text);
