#include "fleet/module.h"

#include <dlfcn.h>

const struct postgres *postgres_load(const char *module_dir, char **error)
{
    g_autofree char *path = g_build_filename(module_dir, POSTGRES_MODULE, NULL);
    void *module = dlopen(path, RTLD_NOW);
    if (!module) {
        *error = g_strdup_printf("a fleet needs the tpoold-fleet package, or a build with "
                                 "libpq-dev installed: %s",
                                 dlerror());
        return NULL;
    }
    const struct postgres *postgres = dlsym(module, G_STRINGIFY(POSTGRES_SYMBOL));
    if (!postgres)
        *error = g_strdup_printf("%s is of another version; run `tpoolctl restart`", path);
    return postgres;
}
