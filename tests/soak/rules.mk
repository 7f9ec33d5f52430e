# make soak [SOAK_MINUTES=20]   one daemon under a mixed load; not part of `make test`

SOAK_MINUTES ?= 20
.PHONY: soak

soak: $(BUILD)/obj/has-soak all $(subjects)
	$(Q)tests/soak/run $(BUILD) $(SOAK_MINUTES)
