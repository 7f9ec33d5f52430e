# make check-fleet        three daemons and a PostgreSQL of their own; not part of `make test`
# make check-fleet-chaos  100,000 runs over five daemons while all else fails; takes minutes

.PHONY: check-fleet check-fleet-chaos
ci_checks += check-fleet

fleet_checks := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fleet/*_check.c))
fleet_programs := $(BUILD)/obj/has-postgres all $(BUILD)/tpoold-fleet.so

$(fleet_checks): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/tests/fleet/hosts.o \
		$(BUILD)/obj/support.a $(archives)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $^ $(package_libs) $(check_libs)

check-fleet: $(fleet_programs) $(fleet_checks)
	$(Q)tests/run-suites $(fleet_checks)

check-fleet-chaos: $(fleet_programs)
	$(Q)tests/fleet/chaos $(BUILD)
