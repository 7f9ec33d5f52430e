#include "support/suite.h"

#include <stdlib.h>

int main(void)
{
    /* Tests wait on conditions, so the time-out only has to catch a hang on a loaded machine. */
    setenv("CK_DEFAULT_TIMEOUT", "120", 0);

    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
