/* Where the programs look unless an option says otherwise. Free each result with g_free(). */
#pragma once

#include <stdbool.h>

/* The socket of the daemon that root runs, which members of control_group also read. */
#define SYSTEM_SOCKET_PATH "/run/tpoold/control"

/* Names a folder to take for / when looking for cron's files and PAM's rules. */
#define CRON_ROOT_VARIABLE "TPOOLD_CRON_ROOT"

/* /etc/tpoold.conf for root, else tpoold.conf under $XDG_CONFIG_HOME. */
char *default_config_path(void);

/* $STATE_DIRECTORY, else /var/lib/tpoold for root, else tpoold under $XDG_STATE_HOME. */
char *default_state_dir(void);

/* $TPOOLD_SOCKET, else the system socket for root, else tpoold/control under $XDG_RUNTIME_DIR. */
char *default_socket_path(void);

/* For `tpoold --crontab`, whose user may have no home and no other place to write: tpoold-UID in
 * the temporary folder or /dev/shm. NULL unless that is this user's own. */
char *scratch_dir(bool makes_it);

/* The folder of a config's drop-ins: X.d for X.conf, and for any other name X. */
char *drop_in_dir(const char *config_path);
bool is_drop_in_name(const char *name);

/* Whether a file at path would be the config or one of its drop-ins. */
bool is_config_file(const char *config_path, const char *path);

/* Whether two paths name the same file, which need not exist. */
bool is_same_file(const char *a, const char *b);
