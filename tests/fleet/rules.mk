# make check-fleet   three daemons and a PostgreSQL of their own; not part of `make test`

.PHONY: check-fleet
ci_checks += check-fleet

$(BUILD)/tests/fleet/fleet_check: $(BUILD)/obj/tests/fleet/fleet_check.o $(BUILD)/obj/support.a $(archives)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $^ $(package_libs) $(check_libs)

check-fleet: $(BUILD)/obj/has-postgres all $(BUILD)/tpoold-fleet.so $(BUILD)/tests/fleet/fleet_check
	$(Q)tests/run-suites $(lastword $^)
