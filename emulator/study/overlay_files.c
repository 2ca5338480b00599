#include "emulator/study/overlay_files.h"

#include "emulator/model/scheduler.h"
#include "emulator/study/shard_files.h"

static const char graphml_opening[] =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
    "<graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">\n"
    "<key id=\"group\" for=\"node\" attr.name=\"group\" attr.type=\"string\"/>\n"
    "<key id=\"site\" for=\"node\" attr.name=\"site\" attr.type=\"string\"/>\n"
    "<key id=\"role\" for=\"node\" attr.name=\"role\" attr.type=\"string\"/>\n"
    "<key id=\"up\" for=\"node\" attr.name=\"up\" attr.type=\"boolean\"/>\n"
    "<graph edgedefault=\"undirected\">\n";

struct texts {
    GString *nodes, *edges;
};

static void add_host(struct texts *graphml, struct texts *pajek, const struct world *world,
                     const struct host *host) {
    g_autoptr(GArray) known = g_array_new(false, false, sizeof(uint32_t));
    const char *role = world->scenario->scheduler->overlay(world->state, host, known);
    uint32_t number = host->index + 1;
    g_autofree char *node = g_markup_printf_escaped(
        "<node id=\"n%u\"><data key=\"group\">%s</data><data key=\"site\">%s</data>"
        "<data key=\"role\">%s</data><data key=\"up\">%s</data></node>\n",
        number, host->group->name, world->scenario->site_names[host->site], role,
        host->up ? "true" : "false");
    g_string_append(graphml->nodes, node);
    g_string_append_printf(pajek->nodes, "%u \"%s %u\"\n", number, role, number);
    for (guint i = 0; i < known->len; i++) {
        uint32_t other = g_array_index(known, uint32_t, i) + 1;
        if (other < number)
            continue;
        g_string_append_printf(graphml->edges, "<edge source=\"n%u\" target=\"n%u\"/>\n", number,
                               other);
        g_string_append_printf(pajek->edges, "%u %u\n", number, other);
    }
}

static char *name_of(size_t cell, const char *ending) {
    return g_strdup_printf("overlay/cell-%zu.%s", cell + 1, ending);
}

static bool save(const struct texts *texts, const char *folder, size_t cell, const char *ending,
                 GError **error) {
    g_autofree char *name = name_of(cell, ending), *path = g_build_filename(folder, name, NULL);
    g_string_append(texts->nodes, texts->edges->str);
    return g_file_set_contents(path, texts->nodes->str, -1, error);
}

bool overlay_files_write(const struct world *world, const char *folder, size_t cell,
                         GError **error) {
    if (!world->scenario->scheduler->overlay)
        return true;
    g_autoptr(GString) nodes = g_string_new(graphml_opening);
    g_autoptr(GString) edges = g_string_new(NULL);
    g_autoptr(GString) vertices = g_string_new(NULL);
    g_autoptr(GString) lines = g_string_new("*Edges\n");
    struct texts graphml = {nodes, edges}, pajek = {vertices, lines};
    g_string_printf(vertices, "*Vertices %u\n", world->scenario->host_count);
    for (uint32_t i = 0; i < world->scenario->host_count; i++)
        add_host(&graphml, &pajek, world, &world->hosts[i]);
    g_string_append(edges, "</graph>\n</graphml>\n");
    g_autofree char *inner = g_build_filename(folder, "overlay", NULL);
    g_mkdir_with_parents(inner, 0777);
    return save(&graphml, folder, cell, "graphml", error) &&
           save(&pajek, folder, cell, "net", error);
}

bool overlay_files_gather(size_t cell_count, const char *folder, char *const *sources,
                          GError **error) {
    for (size_t cell = 0; cell < cell_count; cell++) {
        g_autofree char *graphml = name_of(cell, "graphml"), *pajek = name_of(cell, "net");
        if (!shard_file_gather(graphml, folder, sources, error) ||
            !shard_file_gather(pajek, folder, sources, error))
            return false;
    }
    return true;
}
