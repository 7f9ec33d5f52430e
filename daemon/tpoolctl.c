#include "ctl/commands.h"

#include <locale.h>

int main(int argc, char **argv)
{
    /* Tables hold UTF-8 whatever the user's locale, and their widths are measured in it. */
    setlocale(LC_CTYPE, "C.UTF-8");
    return command_main(argc, argv);
}
