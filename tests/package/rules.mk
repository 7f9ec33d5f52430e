# make check-package   build the packages, run lintian, and try them in a container (needs root)

.PHONY: check-package

# From the objects at hand, to be quick. So these packages lack Debian's compiler flags.
check-package: $(BUILD)/obj/has-deb $(BUILD)/obj/has-lintian $(BUILD)/obj/has-postgres all
	$(call build_packages,$(BUILD)/check-package,$(BUILD)/obj)
	$(Q)lintian --allow-root --fail-on error,warning $(BUILD)/check-package/*.changes
	@echo "ok    lintian"
	$(Q)tests/package/run $(BUILD)/check-package
	$(Q)tests/manual/examples $(BUILD)/check-package
