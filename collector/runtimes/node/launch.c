#include "collector/runtimes/node/launch.h"

#include <string.h>

#include "collector/runtimes/node/module_files.h"

// Each after those that it requires.
static const struct {
    const char *name, *code;
} files[] = {
    {"marks", embedded_marks_cjs},       {"stamps", embedded_stamps_cjs},
    {"sites", embedded_sites_cjs},       {"tasks", embedded_tasks_cjs},
    {"chains", embedded_chains_cjs},     {"callbacks", embedded_callbacks_cjs},
    {"promises", embedded_promises_cjs}, {"children", embedded_children_cjs},
    {"observer", embedded_observer_cjs}, {"preload", embedded_preload_cjs},
};

// Each file gets a folder of its own, so they require each other by whole paths.
// Returns the last one's, or NULL.
static char *publish_module(struct host *host)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GString) code = g_string_new(files[i].code);
        for (size_t earlier = 0; earlier < i; earlier++) {
            g_autofree char *relative = g_strdup_printf("./%s.cjs", files[earlier].name);
            g_string_replace(code, relative, paths->pdata[earlier], 0);
        }
        g_autofree char *name = g_strdup_printf("whywait-%s.cjs", files[i].name);
        const char *folder = host_publish(host, name, code->str, code->len);
        if (!folder)
            return NULL;
        g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    }
    return g_strdup(paths->pdata[paths->len - 1]);
}

// Node fails to start if it cannot read the module: in another root, or in older versions under the
// permission model. No flag loads a module only if it is there, except --import with a data: URL,
// and that changes the order of every CommonJS program's first jobs.
static bool asks_for_sandbox(const char *words)
{
    return g_regex_match_simple("--(experimental-)?permission(?![\\w-])|"
                                "(^|[\\s/])(chroot|bwrap|nsenter|firejail|proot)(\\s|$)",
                                words, G_REGEX_RAW, 0);
}

char **node_prepare_launch(struct host *host, char **environment)
{
    const char *others = g_environ_getenv(environment, "NODE_OPTIONS") ?: "";
    g_autofree char *command = g_strjoinv(" ", (char **)host_command(host));
    if (asks_for_sandbox(others) || asks_for_sandbox(command) ||
        strstr(others, "/whywait-preload.cjs"))
        return environment;
    g_autofree char *path = publish_module(host);
    if (!path)
        return environment;
    g_autofree char *options = g_strconcat("--require=", path, *others ? " " : "", others, NULL);
    return g_environ_setenv(environment, "NODE_OPTIONS", options, true);
}
