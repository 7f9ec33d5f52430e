# make check-vm [CUTS=20]   power cuts and clock steps in an emulated machine; needs root, and is
#                           too slow for CI

.PHONY: check-vm
check-vm: all
	+$(Q)tests/vm/run
