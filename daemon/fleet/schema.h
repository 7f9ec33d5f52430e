/* The fleet's tables, as the steps that make each version from the one before. */
#pragma once

/* SQL for version 1, 2 and so on, ending with NULL. A released step is never changed. */
extern const char *const schema_steps[];

/* A new script that takes the steps which a database lacks, in one transaction and one host at a
 * time. Its last row is the tables' version, which may be a later one. */
char *schema_script(const char *const *steps);
