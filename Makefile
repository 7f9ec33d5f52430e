# make            build into build/; installs nothing
# make demo       install missing packages, build, and run conf/demo.conf for ten seconds
# make test       install missing packages, build, and run the tests
# make deb        install missing packages, and build Debian packages into build/
# make install    see systemd/install.mk; for check, lint and fuzz see tests/tests.mk
# make lib        build libtpool alone, which needs only a C compiler; make install-lib installs it
# V=1 shows the commands, and WERROR=1 makes warnings errors.

VERSION := 0.2.0
SOVERSION := 1
LIBVERSION := $(shell sed -n 's/^.define TPOOL_VERSION_[A-Z]* //p' lib/tpool.h | paste -sd.)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
PKGLIBDIR ?= $(PREFIX)/lib/tpoold

# SANITIZE=address or SANITIZE=thread builds into a folder of its own.
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
CFLAGS ?= $(if $(SANITIZE),-O1 -g1,-O2 -g)
PKG_CONFIG ?= pkg-config

sanitize_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_thread := -fsanitize=thread
sanitize_fuzzer := $(sanitize_address) -fsanitize=fuzzer-no-link
warnings := -Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith

packages := glib-2.0 jansson libconfig libsystemd sqlite3 ncursesw
package_cflags := $(patsubst -I%,-isystem %,$(filter -I%,\
	$(shell $(PKG_CONFIG) --cflags $(packages) 2>/dev/null)))
package_libs := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(packages) 2>/dev/null) -lm

# Sizes, limits and times are 64 bits wide on every machine.
features := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64
# That of RHEL 9. A call from a later one draws a warning.
oldest_glib := -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68

daemon_cppflags := -Ilib -Idaemon $(package_cflags) $(oldest_glib) \
	-DTPOOLD_VERSION='"$(VERSION)"' -DTPOOLD_PKGLIBDIR='"$(PKGLIBDIR)"' $(if $(SANITIZE),-DSANITIZED)

compile_flags := -std=c11 -pthread $(features) $(warnings) $(sanitize_$(SANITIZE)) $(CPPFLAGS) $(CFLAGS)
compile = $(CC) $(compile_flags) $(if $(WERROR),-Werror) -MMD -MP
link = $(CC) -pthread $(sanitize_$(SANITIZE)) $(CFLAGS) $(LDFLAGS)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
Q := $(if $(V),,@)
announce = $(if $(V)$(findstring s,$(firstword -$(MAKEFLAGS))),,@echo "Built $@")

# For a sub-make: every CPU, unless the caller chose a number.
parallel = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

lib_objects := $(call objects,$(wildcard lib/*.c))
daemon_objects := $(call objects,$(filter-out daemon/plugins/%,$(wildcard daemon/*/*.c daemon/ctl/*/*.c)))
programs := $(patsubst daemon/%.c,$(BUILD)/%,$(wildcard daemon/*.c))
plugins := $(patsubst daemon/plugins/%.c,$(BUILD)/plugins/%.so,$(wildcard daemon/plugins/*.c))
archives := $(BUILD)/obj/daemon.a $(BUILD)/libtpool.a

.PHONY: all lib clean always
.SECONDARY:
.DELETE_ON_ERROR:
.SECONDEXPANSION:

all: $(BUILD)/obj/has-build lib $(programs) $(plugins)
lib: $(BUILD)/libtpool.a $(BUILD)/libtpool.so

# Stops with the names of a group's missing packages, before any compiler error.
$(BUILD)/obj/has-%: .ci/packages
	$(Q).ci/packages require $*
	@mkdir -p $(@D) && touch $@

# obj/value-of-NAME is rewritten when the variable NAME changes, which rebuilds what depends on it.
value_of = $(BUILD)/obj/value-of-$(1)
$(call value_of,%): export text = $(strip $($(@F:value-of-%=%)))
$(call value_of,%): always
	@mkdir -p $(@D)
	@echo "$$text" | cmp -s - $@ || echo "$$text" >$@

$(foreach name,VERSION PKGLIBDIR,$(eval \
	$(call objects,$(shell grep -rl --include='*.c' TPOOLD_$(name) daemon tests)): $(call value_of,$(name))))

# `make install` takes what was built, whichever compiler and flags built it.
KEEP_OBJECTS ?= $(filter install%,$(MAKECMDGOALS))
toolchain = $(shell $(CC) -v 2>&1 | grep -E '^Target|version [0-9]') \
	$(compile_flags) $(LDFLAGS) $(package_cflags) $(oldest_glib)
flags := $(if $(KEEP_OBJECTS),,$(call value_of,toolchain))

$(BUILD)/obj/lib/%.o: lib/%.c $(flags) | $(BUILD)/obj/has-compiler
	@mkdir -p $(@D)
	$(Q)$(compile) -fPIC -fvisibility=hidden -c -o $@ $<

$(BUILD)/obj/daemon/%.o: daemon/%.c $(flags) | $(BUILD)/obj/has-build
	@mkdir -p $(@D)
	$(Q)$(compile) $(daemon_cppflags) -c -o $@ $<

$(BUILD)/libtpool.a: $(lib_objects)
$(BUILD)/obj/daemon.a: $(daemon_objects)

# q, not r: files in different folders may share a name.
%.a:
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/libtpool.so: $(lib_objects)
	$(Q)$(link) -shared -Wl,-soname,libtpool.so.$(SOVERSION) -o $@.$(SOVERSION) $^
	$(Q)ln -sf libtpool.so.$(SOVERSION) $@
	$(announce)

$(programs): $(BUILD)/%: $(BUILD)/obj/daemon/%.o $(archives)
	$(Q)$(link) -o $@ $^ $(package_libs)
	$(announce)

# On libc alone. Symbols are bound at the start, so that its forks go on sharing those pages.
$(BUILD)/tpoold-supervisor: private package_libs := -Wl,-z,now
$(BUILD)/tpoold-session: private package_libs := -lpam

$(BUILD)/plugins/%.so: daemon/plugins/%.c $(flags) | $(BUILD)/obj/has-compiler
	@mkdir -p $(@D)
	$(Q)$(compile) -Idaemon/plugins -fPIC -shared $(LDFLAGS) -o $@ $< $(plugin_flags)

$(BUILD)/plugins/http.so: private plugin_flags = $(shell $(PKG_CONFIG) --cflags --libs libcurl)
$(BUILD)/plugins/http.so: | $(BUILD)/obj/has-build

clean:
	rm -rf build

include conf/demo.mk daemon/fleet/module.mk docs/man/man.mk systemd/install.mk debian/deb.mk \
	tests/tests.mk
-include $(shell find $(BUILD)/obj $(BUILD)/plugins -name '*.d' 2>/dev/null)
