/* The market driver's `bind`: gives the files the stored results of a job's prerequisites. */
#pragma once

#include "daemon/loop.h"
#include "files/files.h"
#include "store/journal.h"

void binding_start(struct loop *loop, struct journal *journal, struct files *files, ticket number,
                   const struct call *call, struct bytes prerequisites);
