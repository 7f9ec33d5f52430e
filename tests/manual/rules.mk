manual_checks := check-pages check-links check-completion
.PHONY: check-manual $(manual_checks)
ci_checks += check-manual

check-manual: $(manual_checks)

check-pages check-completion: check-%: $(BUILD)/obj/has-manual stage
	$(Q)tests/manual/$* $(STAGE)$(PREFIX)

check-links:
	$(Q)tests/manual/links

# The README's comparison with cron and systemd timers. It waits for cron's minutes, so CI leaves it out.
.PHONY: check-comparison
check-comparison: $(BUILD)/obj/has-deb all
	$(call build_packages,$(BUILD)/check-package,$(BUILD)/obj)
	$(Q)tests/package/run $(BUILD)/check-package comparison
