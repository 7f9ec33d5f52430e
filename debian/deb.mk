.PHONY: deb

# $(call build_packages,FOLDER,OBJECTS) builds in a copy of the tree, since dpkg-buildpackage writes
# into the tree and beside it. OBJECTS, if given, is a folder of objects to start from.
define build_packages
$(Q)[ "$$(dpkg-parsechangelog -S Version)" = $(VERSION) ] || \
	{ echo "debian/changelog has no entry for $(VERSION)" >&2; exit 1; }
$(Q)rm -rf $(1) && mkdir -p $(1)/tpoold/build
$(Q)cp -a $(filter-out build,$(wildcard *)) .ci $(1)/tpoold
$(if $(2),$(Q)cp -a $(2) $(1)/tpoold/build/obj)
$(Q)cd $(1)/tpoold && env -u MAKEFLAGS -u MAKELEVEL KEEP_OBJECTS=$(2) \
	dpkg-buildpackage --build=binary --no-sign --no-pre-clean >../log 2>&1 || { tail -n 40 ../log >&2; exit 1; }
endef

deb:
	$(Q).ci/packages install build deb
	@echo "Building; the log is $(BUILD)/deb/log"
	$(call build_packages,$(BUILD)/deb)
	$(Q)rm -f $(BUILD)/*.deb && ln $(BUILD)/deb/*.deb $(BUILD)/
	$(Q)rm $(BUILD)/*-dbgsym_*.deb && ls $(BUILD)/*.deb
