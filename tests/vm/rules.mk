# make check-vm [PARTS="limits upgrade power"] [CUTS=20]
# The checks that need an emulated machine; see tests/vm/PART/run. They need root, and are too slow
# for CI.

PARTS ?= limits upgrade power
RELEASE := 159c9f8
released := $(BUILD)/release-$(RELEASE)
.PHONY: check-vm

check-vm: $(BUILD)/obj/has-vm all $(if $(filter upgrade,$(PARTS)),deb $(released))
	+$(Q)set -e; for part in $(PARTS); do \
		RELEASED=$(abspath $(released)) PACKAGES=$(abspath $(BUILD)) tests/vm/$$part/run; done

# The tree of the last release, with its packages in build/.
$(released):
	$(Q)rm -rf $@.new && mkdir -p $@.new && git archive $(RELEASE) | tar -x -C $@.new
	$(Q)env -u MAKEFLAGS make -s -C $@.new deb && mv $@.new $@
