/* What the file store asks of the host: its frames' way out, and who may read what. */
#pragma once

#include "files/files.h"

/* Its context is the host. */
extern const struct files_host file_access;
