#include "job/submit_file.h"

json_t *submit_file_read(const char *name, const char *text, const char *folder, GError **error) {
    (void)text, (void)folder;
    input_fail(error, "%s is not JSON, and submit files are not read yet", name);
    return NULL;
}
