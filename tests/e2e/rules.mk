ci_checks += check-install check-demo
.PHONY: check-install check-demo

check-install: all
	+$(Q)tests/e2e/install-and-uninstall $(BUILD)

check-demo: all
	+$(Q)tests/e2e/demo

$(BUILD)/tests/e2e/restart_test: | $(BUILD)/tests/subjects/unruly.so

$(BUILD)/tests/e2e/watch_test: | $(BUILD)/tests/e2e/hung_folder.so
$(BUILD)/tests/e2e/hung_folder.so: tests/e2e/preload/hung_folder.c
	@mkdir -p $(@D)
	$(Q)$(CC) $(features) $(warnings) -fPIC -shared -o $@ $<
