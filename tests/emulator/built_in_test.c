#include "emulator/study/document.h"
#include "emulator/study/study.h"
#include "tests/emulator/fixture.h"

static void test_every_cell_of_every_built_in_scenario_is_sound(void **state) {
    (void)state;
    g_autoptr(json_t) documents = documents_built_in();
    assert_non_null(json_object_get(documents, "paper-set-3"));
    const char *name;
    json_t *document;
    json_object_foreach(documents, name, document) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Study) study = study_new(document, &error);
        if (!study || !study_read_scenarios(study, schedulers, &error))
            fail_msg("%s: %s", name, error->message);
    }
    section_forget_files();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_cell_of_every_built_in_scenario_is_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
