# make test [ONLY=pattern]     install missing packages, then `make check`
# make check [ONLY=pattern]    build and run the Check suites, all or those whose path matches
# make check-container         install into a container with systemd, and test there (needs root)
# make lint                    clang-format, clang-tidy and shellcheck
# make fuzz [FUZZ_SECONDS=60]  run each tests/fuzz/NAME_fuzz.c for that long; or make fuzz-NAME
#
# A tests/AREA/rules.mk may add files that the suites need to test_needs, and targets that CI
# should make to ci_checks.

.PHONY: test check suites check-container ci-checks stage lint lint-format lint-shell fuzz

test_folders := -DSOURCE_DIR='"$(CURDIR)"' -DBUILD_DIR='"$(abspath $(BUILD))"'
test_cppflags := $(daemon_cppflags) -Itests $(test_folders)
check_libs := $(shell $(PKG_CONFIG) --libs check 2>/dev/null)

$(BUILD)/obj/tests/%.o: tests/%.c $(flags) $(call value_of,test_folders) \
		| $(BUILD)/obj/has-build $(BUILD)/obj/has-test
	@mkdir -p $(@D)
	$(Q)$(compile) $(test_cppflags) -c -o $@ $<

$(BUILD)/obj/support.a: $(call objects,$(wildcard tests/support/*.c))

# Each tests/AREA/NAME_test.c is one Check program, linked with the other files of its folder.
suites := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/*_test.c))
chosen_suites := $(if $(ONLY),$(foreach s,$(suites),$(if $(findstring $(ONLY),$(s)),$(s))),$(suites))
fixtures = $(call objects,$(filter-out %_test.c,$(wildcard tests/$(dir $(1))*.c)))

$(suites): $(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $$(call fixtures,$$*) $(BUILD)/obj/support.a $(archives)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(test_ldflags) $(package_libs) $(check_libs)

test:
	$(Q).ci/packages install build test
	@echo "Building..."
	$(Q)$(MAKE) $(parallel) check

suites: all $(chosen_suites) $$(test_needs)

check: suites
	$(Q)tests/run-suites $(chosen_suites)

check-container: all
	+$(Q)tests/container/run
	+$(Q)tests/container/versus-cron

# An installed copy, for checks of what users get.
STAGE := $(abspath $(BUILD))/stage

stage: all
	$(Q)rm -rf $(STAGE)
	$(Q)$(MAKE) --no-print-directory install DESTDIR=$(STAGE)

ci-checks: $$(ci_checks)

# Lint

c_files = $(shell find lib daemon tests -name '*.[ch]')
shell_scripts = $(shell grep -rlIE '^(.!/.*[/ ](ba)?sh$$|. shellcheck shell=)' \
	--exclude='*.c' --exclude='*.md' .ci conf debian systemd tests)
tidy_stamps := $(patsubst %,$(BUILD)/tidy/%,$(filter %.c,$(c_files)))

# At its default of 225,000 steps for each function, the analyzer takes most of CI's time.
analyzer_budget := -Xclang -analyzer-config -Xclang max-nodes=20000

lint: lint-format lint-shell $(tidy_stamps)

lint-format: $(BUILD)/obj/has-lint
	$(Q)clang-format --dry-run --Werror $(c_files)

lint-shell: $(BUILD)/obj/has-lint
	$(Q)shellcheck $(shell_scripts)

$(tidy_stamps): $(BUILD)/tidy/%: % .clang-tidy $(filter %.h,$(c_files)) | $(BUILD)/obj/has-lint
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- -std=c11 $(features) $(test_cppflags) $(libpq_cflags) -Idaemon/plugins \
		-fno-caret-diagnostics $(analyzer_budget)
	@touch $@

# Fuzzing. Seeds are in tests/fuzz/NAME/; what a run learns or finds stays in build/fuzzer/.

FUZZ_SECONDS ?= 60
fuzz_names := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
fuzz_runs := $(addprefix fuzz-,$(fuzz_names))
.PHONY: $(fuzz_runs)

ifneq ($(SANITIZE),fuzzer)
fuzz $(fuzz_runs): | $(BUILD)/obj/has-clang
	$(Q)$(MAKE) $(parallel) CC=clang SANITIZE=fuzzer $@
else
fuzz: $(fuzz_runs)

$(BUILD)/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(archives)
	$(Q)$(link) -fsanitize=fuzzer -o $@ $^ $(package_libs)

$(fuzz_runs): fuzz-%: $(BUILD)/%_fuzz
	@mkdir -p $(BUILD)/corpus/$*
	$(Q)G_SLICE=always-malloc $< -max_total_time=$(FUZZ_SECONDS) $(FUZZ_SEED:%=-seed=%) -timeout=20 \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* $(wildcard tests/fuzz/$*/) \
		>$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "ok    fuzz/$*: $$(grep '^Done' $<.log)"
endif

include $(wildcard tests/*/rules.mk)
