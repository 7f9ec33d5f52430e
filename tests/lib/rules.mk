lib_checks := check-lib-binary check-lib-examples check-lib-programs check-lib-projects
.PHONY: check-lib $(lib_checks)
ci_checks += $(lib_checks)

lib_suites := $(filter $(BUILD)/tests/lib/%,$(suites))

check-lib: $(lib_suites)
	$(Q)tests/run-suites $^

check-lib-binary: $(BUILD)/libtpool.a $(BUILD)/libtpool.so
	$(Q)tests/lib/check-binary $(BUILD) $(SOVERSION)

check-lib-examples: stage
	$(Q)PKG_CONFIG_SYSROOT_DIR=$(STAGE) tests/lib/installed-examples $(PREFIX)

check-lib-programs check-lib-projects: check-lib-%:
	$(Q)tests/lib/as-a-user $*

$(BUILD)/tests/lib/fault_test: private test_ldflags = \
	$(foreach name,malloc calloc realloc aligned_alloc free pthread_create,-Wl,--wrap=$(name))
