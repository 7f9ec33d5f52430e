# make check-fleet          three daemons and a PostgreSQL of their own; not part of `make test`
# make check-fleet-chaos    100,000 runs over five daemons while all else fails; takes minutes
# make check-fleet-upgrade  a rolling upgrade from the last release, which it builds from git

.PHONY: check-fleet check-fleet-chaos check-fleet-upgrade
ci_checks += check-fleet

fleet_checks := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fleet/*_check.c))
fleet_programs := $(BUILD)/obj/has-postgres all $(BUILD)/tpoold-fleet.so

$(fleet_checks): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/tests/fleet/hosts.o \
		$(BUILD)/obj/support.a $(archives)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $^ $(package_libs) $(check_libs)

check-fleet: $(fleet_programs) $(fleet_checks)
	$(Q)tests/run-suites $(fleet_checks)

check-fleet-chaos: $(BUILD)/obj/has-chaos $(fleet_programs)
	$(Q)tests/fleet/chaos $(BUILD)

last_release := 159c9f8
last_release_dir := $(BUILD)/release-$(last_release)

# It is built by its own Makefile, with none of this one's settings.
$(last_release_dir)/built: | $(BUILD)/obj/has-postgres
	$(Q)mkdir -p $(@D) && git archive $(last_release) | tar -x -C $(@D)
	$(Q)env -i PATH="$$PATH" make -s -C $(@D) CC="$(CC)" all >/dev/null
	@touch $@

check-fleet-upgrade: $(fleet_programs) $(last_release_dir)/built
	$(Q)tests/fleet/rolling-upgrade $(last_release_dir)/build $(BUILD)
