# One source gives the test plugin, a rebuild of it, and two that must be refused.
subject_flags_rebuilt := -DEDITION=2
subject_flags_future := -DABI=99
subject_flags_nameless := -DNAMELESS
subjects := $(patsubst %,$(BUILD)/tests/subjects/%.so,unruly rebuilt future nameless)

$(subjects): $(BUILD)/tests/subjects/%.so: tests/plugins/subjects/unruly.c daemon/plugins/tpoold_plugin.h $(flags)
	@mkdir -p $(@D)
	$(Q)$(compile) -Idaemon/plugins $(subject_flags_$*) -fPIC -shared $(LDFLAGS) -o $@ $<

$(filter $(BUILD)/tests/runner/% $(BUILD)/tests/plugins/%,$(suites)): \
	| $(subjects) $(filter $(BUILD)/tpoold-%,$(programs))

.PHONY: check-plugin-doc
ci_checks += check-plugin-doc

check-plugin-doc: stage
	$(Q)tests/plugins/from-the-doc $(STAGE)$(PREFIX)
