/* The fleet's tables and functions, which are in schema/. */
#pragma once

enum { SCHEMA_VERSION = 2 };

/* Each returns new SQL. */

/* One row: how many of the tables and functions are missing. */
char *schema_inspection(void);

/* Makes what is missing or out of date, in one transaction and one host at a time. It leaves a
 * later version alone. */
char *schema_script(void);
