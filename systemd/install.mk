# make install, make uninstall [PREFIX=/usr/local] [DESTDIR=...]
# make install-lib, make uninstall-lib: the same for libtpool alone.
# None touches an existing config or the state.

# A user who is not root installs for `systemctl --user`, with PREFIX=~/.local.
personal := $(if $(DESTDIR),,$(filter-out 0,$(shell id -u)))
live_system := $(if $(DESTDIR)$(personal),,yes)

config := $(DESTDIR)$(if $(personal),$(or $(XDG_CONFIG_HOME),$(HOME)/.config),/etc)/tpoold
SYSTEMDDIR ?= $(if $(personal),$(DATADIR),$(PREFIX)/lib)/systemd
DOCDIR ?= $(DATADIR)/doc/tpoold
MANDIR ?= $(DATADIR)/man
ZSHDIR ?= $(DATADIR)/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

# Straight into obj/, so that `sudo make install` leaves no folder that only root can clean.
generated := $(BUILD)/obj
vpath %.in lib systemd

cmake_files := $(addprefix $(generated)/,tpool-config.cmake tpool-config-version.cmake)

$(cmake_files) $(addprefix $(generated)/,tpool.pc tpoold.service tpoold-user.service): $(generated)/%: %.in always
	@mkdir -p $(@D)
	$(Q)sed $(foreach name,PREFIX BINDIR SBINDIR LIBDIR PKGLIBDIR INCLUDEDIR DOCDIR LIBVERSION VERSION,\
		-e 's|@$(name)@|$($(name))|g') $< >$@.new && mv -f $@.new $@

# $(call into,MODE,FOLDER,FILES) gives manifest entries, each MODE:FILE:DESTINATION.
into = $(foreach file,$(3),$(1):$(file):$(2)/$(notdir $(file)))
part = $(word $(1),$(subst :, ,$(2)))

library_file := libtpool.so.$(SOVERSION).$(LIBVERSION)
library_manifest := \
	$(call into,644,$(LIBDIR),$(BUILD)/libtpool.a) \
	644:$(BUILD)/libtpool.so:$(LIBDIR)/$(library_file) \
	$(call into,644,$(LIBDIR)/pkgconfig,$(generated)/tpool.pc) \
	$(call into,644,$(LIBDIR)/cmake/tpool,$(cmake_files)) \
	$(call into,644,$(INCLUDEDIR),lib/tpool.h)

manifest := \
	$(call into,755,$(SBINDIR),$(BUILD)/tpoold) \
	$(call into,755,$(BINDIR),$(BUILD)/tpoolctl) \
	$(call into,755,$(PKGLIBDIR),$(filter $(BUILD)/tpoold-%,$(programs)) systemd/tpoold-after-exit) \
	$(call into,644,$(PKGLIBDIR),$(fleet_module)) \
	$(call into,644,$(PKGLIBDIR)/plugins,$(plugins)) \
	$(call into,644,$(INCLUDEDIR),daemon/plugins/tpoold_plugin.h) \
	$(call into,644,$(SYSTEMDDIR)/system,$(generated)/tpoold.service) \
	644:$(generated)/tpoold-user.service:$(SYSTEMDDIR)/user/tpoold.service \
	$(call into,644,$(SYSTEMDDIR)/catalog,systemd/tpoold.catalog) \
	644:conf/completion/tpoolctl.bash:$(DATADIR)/bash-completion/completions/tpoolctl \
	$(call into,644,$(ZSHDIR),conf/completion/_tpoolctl) \
	$(foreach page,$(man_pages),$(call into,644,$(MANDIR)/man$(subst .,,$(suffix $(page))),$(page))) \
	$(call into,644,$(DOCDIR),README.md CHANGELOG.md LICENSE) \
	$(foreach file,$(wildcard docs/*.md docs/images/*),644:$(file):$(DOCDIR)/$(file)) \
	$(call into,644,$(DOCDIR)/examples,systemd/hardening.conf conf/tpoold.conf conf/demo.conf \
		$(wildcard conf/*.yml conf/examples/*))
library_links := libtpool.so.$(SOVERSION) libtpool.so

define install_entry
$(Q)install -D -m $(call part,1,$(1)) $(call part,2,$(1)) '$(DESTDIR)$(call part,3,$(1))'

endef

define refresh_system
$(Q)[ ! -d /run/systemd/system ] || { journalctl --update-catalog && systemctl daemon-reload; }
endef

.PHONY: install uninstall install-lib uninstall-lib

install-lib: $(foreach entry,$(library_manifest),$(call part,2,$(entry)))
	$(foreach entry,$(library_manifest),$(call install_entry,$(entry)))
	$(Q)for link in $(library_links); do ln -sf $(library_file) '$(DESTDIR)$(LIBDIR)'/$$link; done
	$(if $(live_system),$(Q)ldconfig)

uninstall-lib:
	$(Q)rm -f $(foreach entry,$(library_manifest),'$(DESTDIR)$(call part,3,$(entry))') \
		$(foreach link,$(library_links),'$(DESTDIR)$(LIBDIR)/$(link)')
	$(Q)[ ! -d '$(DESTDIR)$(LIBDIR)/cmake/tpool' ] || rmdir '$(DESTDIR)$(LIBDIR)/cmake/tpool'
	$(if $(live_system),$(Q)ldconfig)

install: all install-lib $(foreach entry,$(manifest),$(call part,2,$(entry)))
	$(foreach entry,$(manifest),$(call install_entry,$(entry)))
	$(Q)[ -e '$(config).conf' ] || [ -L '$(config).conf' ] || \
		install -D -m 600 conf/tpoold.conf '$(config).conf'
	$(Q)[ -e '$(config).d' ] || install -d '$(config).d'
ifdef live_system
	$(refresh_system)
endif
ifndef DESTDIR
	@echo "Installed. Put tasks in $(config).conf, then:"
	@echo "  systemctl $(if $(personal),--user )enable --now $(if \
		$(filter /usr /usr/local $(HOME)/.local,$(PREFIX)),tpoold,$(SYSTEMDDIR)/$(if \
		$(personal),user,system)/tpoold.service)"
endif

uninstall: uninstall-lib
	$(Q)rm -f $(foreach entry,$(manifest),'$(DESTDIR)$(call part,3,$(entry))')
	$(Q)for dir in '$(DESTDIR)$(PKGLIBDIR)' '$(DESTDIR)$(DOCDIR)'; do \
		[ ! -d "$$dir" ] || find "$$dir" -type d -empty -delete; done
ifdef live_system
	$(refresh_system)
endif
