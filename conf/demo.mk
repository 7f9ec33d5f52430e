.PHONY: demo

# A fresh state each time, outside the tree: a socket's path has to be short.
demo:
	$(Q).ci/packages install build
	@echo "Building..."
	$(Q)$(MAKE) $(parallel) all
	@printf '\nRunning conf/demo.conf for ten seconds, with a restart after eight:\n\n'
	$(Q)dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && trap : INT && \
	{ { sleep 8.2 && $(BUILD)/tpoolctl --socket "$$dir/control" restart; } & \
	timeout --foreground --preserve-status 10.5 $(BUILD)/tpoold -c conf/demo.conf --log=text \
		--state-dir "$$dir/state" --socket "$$dir/control"; }
