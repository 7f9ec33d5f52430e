.PHONY: demo

# A fresh state each time, outside the tree: a socket's path has to be short.
demo:
	$(Q).ci/packages install build
	@echo "Building..."
	$(Q)$(MAKE) $(parallel) all
	@printf '\nRunning conf/demo.conf for ten seconds:\n\n'
	$(Q)dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && trap : INT && \
	PATH='$(abspath $(BUILD))':$$PATH timeout --foreground --preserve-status 10.5 $(BUILD)/tpoold \
		-c conf/demo.conf --log=text --state-dir "$$dir/state" --socket "$$dir/control"
