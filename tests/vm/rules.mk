# make check-vm [CUTS=20]   power cuts and clock steps in an emulated machine; needs root, and is
#                           too slow for CI
# make check-limits         limits, budgets and sandboxes, in the same machine

.PHONY: check-vm
check-vm: all
	+$(Q)tests/vm/run

.PHONY: check-limits
check-limits: all
	+$(Q)tests/vm/limits/run
