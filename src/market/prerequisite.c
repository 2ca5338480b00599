#include "market/prerequisite.h"

void prerequisites_seal(const struct env *env, struct bytes list, struct terms *terms) {
    terms->dependence = list.size > 0 ? DEPENDS_ON_SUCCESS : DEPENDS_ON_NOTHING;
    terms->prerequisites = (struct id){0};
    if (list.size > 0)
        env->crypto->hash(env->context, list, &terms->prerequisites);
    for (size_t i = 0; i < prerequisites_count(list); i++)
        if (prerequisite_at(list, i)->gives_outputs)
            terms->dependence = DEPENDS_ON_OUTPUTS;
}

bool prerequisites_match(const struct env *env, struct bytes list, const struct terms *terms) {
    struct terms sealed;
    prerequisites_seal(env, list, &sealed);
    return list.size % sizeof(struct prerequisite) == 0 && sealed.dependence == terms->dependence &&
           id_equal(&sealed.prerequisites, &terms->prerequisites);
}
