manual_checks := check-pages check-links check-readme check-completion
.PHONY: check-manual $(manual_checks)
ci_checks += check-manual

check-manual: $(manual_checks)

check-pages check-readme check-completion: check-%: $(BUILD)/obj/has-manual stage
	$(Q)tests/manual/$* $(STAGE)$(PREFIX)

check-links:
	$(Q)tests/manual/links
