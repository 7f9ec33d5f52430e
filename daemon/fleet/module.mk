# The fleet module is built wherever libpq's headers are, and nothing else needs them.

libpq_cflags := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libpq 2>/dev/null))
fleet_module := $(if $(shell $(PKG_CONFIG) --modversion libpq 2>/dev/null),$(BUILD)/tpoold-fleet.so)

all: $(fleet_module)

$(BUILD)/tpoold-fleet.so: daemon/fleet/postgres/postgres.c $(flags) | $(BUILD)/obj/has-build
	$(Q)$(compile) -MF $(BUILD)/obj/tpoold-fleet.d $(daemon_cppflags) $(libpq_cflags) -fPIC -shared \
		$(LDFLAGS) -o $@ $< $(shell $(PKG_CONFIG) --libs libpq glib-2.0)
	$(announce)

$(BUILD)/obj/daemon/fleet/schema.o: $(wildcard daemon/fleet/schema/*.sql)
