#include "support.h"

static json_t *load(const char *text, GError **error) {
    g_autofree char *whole = g_strconcat("executable = /bin/e\n", text, NULL);
    write_file("job.sub", g_strdelimit(whole, "`", '"'), 0600);
    return job_file_load("job.sub", error);
}

#define FIRST_ARGUMENTS(words) "{`first_task`: {`command`: [`/bin/e`, " words "]}}"
#define LAST_ARGUMENTS(count, words)                                                               \
    "{`tasks`: " #count ", `last_task`: {`command`: [`/bin/e`, " words "]}}"

static void test_arguments_and_macros(void **state) {
    g_setenv("SOUK_TEST_WORD", "word", true);
    static const struct example examples[] = {
        {"ARGUMENTS = a  \\`b\\` 'c\r\n\r\n# note\r\nQueue",
         FIRST_ARGUMENTS("`a`, `\\`b\\``, `'c`")},
        {"arguments = `a ``b`` 'c  d' '' 'it''s' $x`\nqueue",
         FIRST_ARGUMENTS("`a`, `\\`b\\``, `c  d`, ``, `it's`, `$x`")},
        {"arguments = a \\\n# note\n b\nqueue", FIRST_ARGUMENTS("`a`, `b`")},
        {"arguments = $(X) $(none)$(y:z) $(DOLLAR) $ENV(SOUK_TEST_WORD)\nx = 1\nx = $(x)2\nqueue",
         FIRST_ARGUMENTS("`12`, `z`, `$`, `word`")},
        {"f = a/b.c.gz\narguments = $Fp(f) $Fn(f) $Fx(f) $Fnx(f)\nqueue",
         FIRST_ARGUMENTS("`a/`, `b.c`, `.gz`, `b.c.gz`")},
        {"n = ($(Process) + 1) * 2\narguments = $INT(n,%03d)\nqueue 5", LAST_ARGUMENTS(5, "`010`")},
        {"arguments = {} {$(ProcId)}\nqueue 3", LAST_ARGUMENTS(3, "`{}`, `{2}`")},
        {"environment = `A='x y' B=$(Step)`\nqueue",
         "{`first_task`: {`env`: [`A=x y`, `B=0`, `SOUK_TASK=0`]}}"},
        {"environment = A=x y;B=2\nqueue",
         "{`first_task`: {`env`: [`A=x y`, `B=2`, `SOUK_TASK=0`]}}"},
        {"arguments = `a 'b`\nqueue", "job.sub:2: arguments: its quotes do not pair up"},
        {"a = $(b)\nb = $(a)\narguments = $(a)\nqueue", "without end"},
        {"arguments = $$(OpSys)\nqueue", "$$() is not supported"},
        {"arguments = $RANDOM_INTEGER(1,9)\nqueue", "$RANDOM_INTEGER() is not supported"},
    };
    check_examples(*state, examples, G_N_ELEMENTS(examples), load);
}

static void test_queue_statements(void **state) {
    write_file("list.txt", "\ufeffa, 1 2\r\n\r\nb 3, 4\r\n", 0600);
    write_file("in/x 1.dat", "", 0600);
    write_file("in/y.dat", "", 0600);
    write_file("in/z.dat/inside", "", 0600);
    static const struct example examples[] = {
        {"arguments = $(Process)\nn = 500000\nqueue 2 * $(n)", LAST_ARGUMENTS(1000000, "`999999`")},
        {"arguments = $(item) $(Step) $(ItemIndex) $(Process)\nqueue 2 in (a, b c)",
         LAST_ARGUMENTS(6, "`c`, `1`, `2`, `5`")},
        {"arguments = $(v)\nqueue v IN (\n a\n # note\n b\n)\n", LAST_ARGUMENTS(2, "`b`")},
        {"arguments = $(v)\nqueue v in [1:-1:2] (a b c d e)", LAST_ARGUMENTS(2, "`d`")},
        {"arguments = $(q) $(p)\nqueue p,q from list.txt", LAST_ARGUMENTS(2, "`3,`, `4`, `b`")},
        {"queue arguments from (\n-a\n-b (1) 2\n)", LAST_ARGUMENTS(2, "`-b`, `(1)`, `2`")},
        {"transfer_input_files = $(f)\nqueue f matching files in/*.dat",
         "{`tasks`: 2, `first_task`: {`task`: 0, `input`: [`in/x 1.dat`]}, `missing`: []}"},
        {"arguments = $(d)\nqueue d matching dirs in/*", FIRST_ARGUMENTS("`in/z.dat`")},
        {"arguments = a\nqueue 2\narguments = b $(Process)\ninput = s\nqueue",
         "{`tasks`: 3, `first_task`: {`stdin`: null}, "
         "`last_task`: {`task`: 2, `stdin`: `s`, `command`: [`/bin/e`, `b`, `2`]}}"},
        {"arguments = a", "queues no tasks"},
        {"queue f matching *.none", "queues no tasks"},
        {"queue 1000001", "at most 1000000 tasks"},
        {"queue many", "job.sub:2: queue: 'many' is not a count"},
        {"queue in (a\nb", "lacks its ')'"},
        {"queue x from gone.txt", "cannot read"},
        {"queue x from ls |", "from a command are not supported"},
        {"request_cpus = $(n)\nqueue n in 1 2", "different universes, requests or requirements"},
    };
    check_examples(*state, examples, G_N_ELEMENTS(examples), load);
}

static void test_files_and_requests(void **state) {
    write_file("bin/job.sh", "", 0600);
    static const struct example examples[] = {
        {"executable = run\ninitialdir = d$(Process)\ntransfer_input_files = a, b/ ,/c\ninput = s\n"
         "transfer_output_files = o\noutput = out\nlog = log\n+Project = `x`\nqueue 2",
         "{`last_task`: {`command`: [`./run`], `input`: [`run`, `d1/a`, `d1/b/`, `/c`], "
         "`stdin`: `d1/s`, `output`: [`o`], `stdout`: `d1/out`}}"},
        {"output = ./logs/a, $(Process).out\nerror = /dev/null\nqueue 1000000",
         "{`last_task`: {`stdout`: `logs/a, 999999.out`, `stderr`: null}}"},
        {"stdout = /elsewhere/$(v).out\nError = ../$(v).err\nqueue v in (a b)",
         "{`last_task`: {`stdout`: `b.out`, `stderr`: `b.err`}}"},
        {"queue\noutput = o\nqueue",
         "{`first_task`: {`stdout`: null}, `last_task`: {`stdout`: `o`}}"},
        {"executable = bin/job.sh\nqueue",
         "{`first_task`: {`input`: [`bin/job.sh`], `output`: [`*`, `.*`], `command`: [`sh`, `-c`, "
         "`chmod +x \\`$0\\` && exec \\`$0\\` \\`$@\\``, `./job.sh`]}}"},
        {"executable = /opt/x\ntransfer_executable = False\ntransfer_output_files = ``\nqueue",
         "{`first_task`: {`command`: [`/opt/x`], `input`: [], `output`: []}}"},
        {"universe = Java\nexecutable = a.jar\njar_files = a.jar, lib/b.jar\narguments = x.Main 1\n"
         "java_vm_args = -Xmx1g\nqueue",
         "{`universe`: `java`, `first_task`: {`input`: [`a.jar`, `lib/b.jar`], "
         "`command`: [`java`, `-Xmx1g`, `-cp`, `.:a.jar:b.jar`, `x.Main`, `1`]}}"},
        {"request_memory = 2048\nrequest_disk = 1 GB\nRequestCpus = 2\nrequest_gpus = 1\n"
         "max_retries = 3\nbatch_name = `fit`\nqueue",
         "{`ram_bytes`: 2147483648, `storage_bytes`: 1073741824, `cpus`: 2, `gpus`: 1, "
         "`retries`: 3, `name`: `fit`}"},
        {"requirements = ((TARGET.Arch == `X86_64`) && OpSys =?= `LINUX`) && Memory > 1023 && "
         "HasJava && (Machine =!= `old.example.org`)\nqueue",
         "{`ram_bytes`: 1073741824, `requirements`: [`arch=x86_64`, `os=linux`, `runtime=java`, "
         "`computer_name!=old`]}"},
    };
    check_examples(*state, examples, G_N_ELEMENTS(examples), load);
}

static void test_what_would_change_the_result_is_refused_by_name(void **state) {
    static const struct example examples[] = {
        {"universe = docker\nqueue", "job.sub:2: universe: docker is not supported"},
        {"executable = /bin/e  # why\nqueue", "job.sub:2: executable: a comment needs a line"},
        {"arguments = a\u00a0b\nqueue", "job.sub:2: this line has a no-break space"},
        {"getenv = True\nqueue", "job.sub:2: getenv: this is not supported"},
        {"getenv = false\nshould_transfer_files = IF_NEEDED\nqueue", "{`tasks`: 1}"},
        {"should_transfer_files = NO\nqueue", "should_transfer_files: this is not supported"},
        {"transfer_output_remaps = `a=b`\nqueue", "transfer_output_remaps: this is not"},
        {"MY.SingularityImage = `x`\nqueue", "+SingularityImage: this is not"},
        {"queue name_of_a_caf\xe9 in (p)", "{`tasks`: 1}"},
        {"request_licence = 1\nqueue", "request_licence: this is not"},
        {"output_dir = o\narguments = $(output_dir)\nqueue", FIRST_ARGUMENTS("`o`")},
        {"request_memory = ifThenElse(a, 1, 2)\nqueue", "request_memory: 'ifThenElse(a, 1, 2)'"},
        {"requirements = Arch == `a` || Arch == `b`\nqueue", "job.sub:2: requirements: Arch =="},
        {"requirements = !(Arch == `INTEL`)\nqueue", "is not supported"},
        {"requirements = HasDocker\nqueue", "HasDocker is not supported"},
        {"requirements = Memory < 100\nqueue", "Memory < 100 is not supported"},
        {"argumnets = a\nqueue", "did you mean arguments?"},
        {"if defined x\nendif\nqueue", "job.sub:2: 'if' is not supported"},
        {"include : other.sub\nqueue", "'include' is not supported"},
        {"echo hello", "neither NAME = VALUE nor queue"},
        {"executable =\nqueue", "executable: it is missing"},
    };
    check_examples(*state, examples, G_N_ELEMENTS(examples), load);
}

static void test_real_files_give_their_task_counts(void **state) {
    static const struct example files[] = {{"random-walk.submit", "{`tasks`: 50}"},
                                           {"imagej-java.condor", "{`tasks`: 1}"},
                                           {"lakes-r.sub", "{`tasks`: 2492}"},
                                           {"sleep-windows.sub", "{`tasks`: 100}"}};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path =
            g_build_filename(g_getenv("SOUK_DATA"), "htcondor", files[i].text, NULL);
        g_autoptr(json_t) preview = preview_of(*state, job_file_load(path, NULL), NULL);
        assert_holds(path, preview, files[i].expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_arguments_and_macros),
        cmocka_unit_test(test_queue_statements),
        cmocka_unit_test(test_files_and_requests),
        cmocka_unit_test(test_what_would_change_the_result_is_refused_by_name),
    };
    const struct CMUnitTest data_tests[] = {cmocka_unit_test(test_real_files_give_their_task_counts)};
    int failed = cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
    if (g_getenv("SOUK_DATA"))
        failed += cmocka_run_group_tests(data_tests, enter_scratch, leave_scratch);
    return failed;
}
