/* Checks workflows against their scripts: from what their runs really read and made, and from the
 * rows that peers commit. It takes no task's lineage on trust. */
#pragma once

#include "tests/simulation/audit.h"
#include "tests/simulation/scripted_workflow.h"

struct workflow_audit;

/* Violations go to `audit`. */
struct workflow_audit *workflow_audit_new(struct testnet *testnet, struct audit *audit);
void workflow_audit_free(struct workflow_audit *workflows);

/* Takes the workflow, which is sealed. `package` is the one in its job's terms. */
void workflow_audit_add(struct workflow_audit *workflows, const struct id *package,
                        struct scripted_workflow *workflow);
bool workflow_audit_is_in_use(const struct workflow_audit *workflows); /* Whether it has any. */
/* NULL for a job that is no workflow. */
const struct scripted_workflow *workflow_audit_script(const struct workflow_audit *workflows,
                                                      const struct terms *terms);

/* As the testnet's hooks of these names. The first also plans the run, as an honest machine would.
 * The third comes before audit_row_committed. */
void workflow_audit_run_starting(struct workflow_audit *workflows, const struct node *node,
                                 const struct run_request *request, struct run_plan *plan);
void workflow_audit_row_saved(struct workflow_audit *workflows, const struct row *row);
void workflow_audit_row_committed(struct workflow_audit *workflows, const struct node *node,
                                  const struct row *row);
void workflow_audit_turn_ended(struct workflow_audit *workflows, const struct node *node);

/* Whether an honest run has given that answer. */
bool workflow_audit_is_right(const struct workflow_audit *workflows,
                             const struct collected_files *files);
/* For a workflow that was neither cancelled nor late: every task has ended as its script says. */
void workflow_audit_expect_outcome(struct workflow_audit *workflows, const struct book *book);
