VERSION := 0.1.0
SOVERSION := 0

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PKGLIBDIR ?= $(PREFIX)/lib/tpoold

# SANITIZE=address or SANITIZE=thread builds into a folder of its own.
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g

sanitize_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_thread := -fsanitize=thread
warnings := -Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith $(if $(WERROR),-Werror)

packages := glib-2.0 jansson libconfig libsystemd sqlite3 smartcols ncursesw
package_cflags := $(patsubst -I%,-isystem %,$(filter -I%,\
	$(shell pkg-config --cflags $(packages) 2>/dev/null)))
package_libs := -Wl,--as-needed $(shell pkg-config --libs $(packages) 2>/dev/null) -lm
check_libs := $(shell pkg-config --libs check 2>/dev/null)

lib_cppflags := -D_GNU_SOURCE -Ilib
daemon_cppflags := $(lib_cppflags) -Idaemon $(package_cflags) \
	-DTPOOLD_VERSION='"$(VERSION)"' -DTPOOLD_PKGLIBDIR='"$(PKGLIBDIR)"'
test_cppflags := $(daemon_cppflags) -Itests \
	-DSOURCE_DIR='"$(CURDIR)"' -DBUILD_DIR='"$(abspath $(BUILD))"'

compile = $(CC) -std=c11 -pthread $(warnings) $(sanitize_$(SANITIZE)) $(CPPFLAGS) $(CFLAGS) -MMD -MP
link = $(CC) -pthread $(sanitize_$(SANITIZE)) $(CFLAGS) $(LDFLAGS)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
Q := $(if $(V),,@)

lib_objects := $(call objects,$(wildcard lib/*.c))
daemon_objects := $(call objects,$(filter-out daemon/plugins/% daemon/fleet/%,$(wildcard daemon/*/*.c)))
programs := $(patsubst daemon/%.c,$(BUILD)/%,$(wildcard daemon/*.c))
plugins := $(patsubst daemon/plugins/%.c,$(BUILD)/plugins/%.so,$(wildcard daemon/plugins/*.c))
archives := $(BUILD)/obj/daemon.a $(BUILD)/libtpool.a

.PHONY: all check clean
.SECONDARY:
.DELETE_ON_ERROR:
.SECONDEXPANSION:

all: $(BUILD)/libtpool.a $(BUILD)/libtpool.so $(programs) $(plugins)

$(BUILD)/obj/lib/%.o: lib/%.c
	@mkdir -p $(@D)
	$(Q)$(compile) $(lib_cppflags) -fPIC -fvisibility=hidden -c -o $@ $<

$(BUILD)/obj/daemon/%.o: daemon/%.c
	@mkdir -p $(@D)
	$(Q)$(compile) $(daemon_cppflags) -c -o $@ $<

$(BUILD)/obj/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(Q)$(compile) $(test_cppflags) -c -o $@ $<

$(BUILD)/libtpool.a: $(lib_objects)
$(BUILD)/obj/daemon.a: $(daemon_objects)
$(BUILD)/obj/support.a: $(call objects,$(wildcard tests/support/*.c))

# q, not r: files in different folders may share a name.
%.a:
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/libtpool.so: $(lib_objects)
	$(Q)$(link) -shared -Wl,-soname,libtpool.so.$(SOVERSION) -o $@.$(SOVERSION) $^
	$(Q)ln -sf libtpool.so.$(SOVERSION) $@

$(programs): $(BUILD)/%: $(BUILD)/obj/daemon/%.o $(archives)
	$(Q)$(link) -o $@ $^ $(package_libs)

$(BUILD)/plugins/%.so: daemon/plugins/%.c
	@mkdir -p $(@D)
	$(Q)$(compile) -D_GNU_SOURCE -Idaemon/plugins -fPIC -shared $(LDFLAGS) -o $@ $<

# Each tests/AREA/NAME_test.c is one Check program, linked with the other files of its folder.
suites := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/*_test.c))
fixtures = $(call objects,$(filter-out %_test.c,$(wildcard tests/$(dir $(1))*.c)))

$(suites): $(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $$(call fixtures,$$*) $(BUILD)/obj/support.a $(archives)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(test_ldflags) $(package_libs) $(check_libs)

check: all $(suites)
	$(Q)set -e; for suite in $(suites); do $$suite; done

clean:
	rm -rf build

include $(wildcard tests/*/rules.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/plugins -name '*.d' 2>/dev/null)
