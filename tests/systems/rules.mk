# make check-systems [SYSTEMS="debian-12 debian-13 i386 arm64"]   see tests/systems/run

SYSTEMS ?= debian-12 debian-13 i386 arm64
.PHONY: check-systems

check-systems: $(BUILD)/obj/has-container $(BUILD)/obj/has-systems
	$(Q)set -e; for system in $(SYSTEMS); do tests/systems/run $$system; done
