#include "emulator/study/shard_files.h"

bool shard_file_gather(const char *name, const char *folder, char *const *sources, GError **error) {
    g_autofree char *target = g_build_filename(folder, name, NULL);
    for (; sources && *sources; sources++) {
        g_autofree char *path = g_build_filename(*sources, name, NULL);
        g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
        if (!file)
            continue;
        g_autofree char *parent = g_path_get_dirname(target);
        g_mkdir_with_parents(parent, 0777);
        return g_file_set_contents(target, g_mapped_file_get_contents(file),
                                   (gssize)g_mapped_file_get_length(file), error);
    }
    return true;
}
