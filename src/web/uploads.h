/* A browser knows no paths, so dropped files are copied into a draft folder of the home, from
 * where they are submitted like any others. */
#pragma once

#include "api/exchange.h"

handler put_upload, delete_upload;
/* Deletes every draft. */
void uploads_clear(const char *home);
