#include "cli/command.h"

#include "cli/grid.h"

void help_overview(FILE *out) {
    fputs("souk runs jobs on a peer-to-peer market of machines.\n\n"
          "Usage: souk COMMAND [OPTION...]\n",
          out);
    for (const struct command *command = commands; command->name; command++) {
        if (command->section)
            fprintf(out, "\n%s\n", command->section);
        fprintf(out, "  %-10s %s\n", command->name, command->summary);
    }
    fputs("\n`souk COMMAND --help` lists a command's options, and `souk --version` the version.\n",
          out);
}

static void add_flags(struct grid *grid, const struct flag *flag) {
    for (; flag && flag->name; flag++) {
        grid_cell(grid, "  --%s %s", flag->name, flag->value ? flag->value : "");
        grid_cell(grid, "%s%s", flag->help, flag->repeats ? " (repeatable)" : "");
    }
}

void help_command(const struct command *command) {
    printf("Usage: souk %s [OPTION...]%s%s\n\n%s.\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nOptions");
    struct grid *grid = grid_of_fields();
    for (size_t i = 0; i < G_N_ELEMENTS(command->flags); i++)
        add_flags(grid, command->flags[i]);
    add_flags(grid, common_flags);
    grid_print_and_free(grid);
}
