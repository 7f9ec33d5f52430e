# make soak [SOAK_MINUTES=20]   the unit under a mixed load, in a container; not part of `make test`

SOAK_MINUTES ?= 20
.PHONY: soak

soak: $(BUILD)/obj/has-container all $(subjects)
	+$(Q)tests/soak/run $(BUILD) $(SOAK_MINUTES)
