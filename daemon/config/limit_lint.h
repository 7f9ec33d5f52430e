/* Words for limits that the host cannot keep in full. */
#pragma once

/* What holds in place of the limits of these controllers, as a new string; NULL for none. */
char *describe_weaker_limits(unsigned controllers);
