/* A plugin whose runs cost only what tpoold adds. */
#include <tpoold_plugin.h>

static bool run(struct tpoold_call *call)
{
    (void)call;
    return true;
}

TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .run = run };
