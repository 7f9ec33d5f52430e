/* Where the programs look unless an option says otherwise. Free each result with g_free(). */
#pragma once

/* The socket of the daemon that root runs, which members of control_group also read. */
#define SYSTEM_SOCKET_PATH "/run/tpoold/control"

/* /etc/tpoold.conf for root, else tpoold.conf under $XDG_CONFIG_HOME. */
char *default_config_path(void);

/* $STATE_DIRECTORY, else /var/lib/tpoold for root, else tpoold under $XDG_STATE_HOME. */
char *default_state_dir(void);

/* $TPOOLD_SOCKET, else the system socket for root, else tpoold/control under $XDG_RUNTIME_DIR. */
char *default_socket_path(void);

/* The folder of a config's drop-ins: X.d for X.conf, and for any other name X. */
char *drop_in_dir(const char *config_path);
