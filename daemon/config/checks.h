/* Rules for strings. Each returns NULL, or a new message that says what to write instead. */
#pragma once

char *check_not_blank(const char *text);
char *check_name(const char *text);
char *check_account(const char *text);  /* a user or group */
char *check_operator(const char *text); /* a user, or '@' and a group */
char *check_path(const char *text);
char *check_watch(const char *text);
char *check_mail_address(const char *text);
char *check_url(const char *text);
char *check_service(const char *text); /* the name of a unit of systemd's */

/* These two never quote the text, which may be a secret. */
char *check_variable(const char *text);
char *check_assignment(const char *text);
