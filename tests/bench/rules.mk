# make bench [WORKLOADS="a b"] [ROUNDS=n] [ONLY=pattern]: see tests/bench/run.
bench_dir := $(BUILD)/bench
bench_drivers := $(call objects,tests/bench/bench.c tests/bench/programs.c)
bench_c_peers := $(addprefix $(bench_dir)/,floor glib mutex omp uv wheel)
crates := /usr/share/cargo/registry

.PHONY: bench bench-peers bench-packages

bench: all $(BUILD)/tpool-bench $(bench_dir)/nothing.so $(bench_dir)/slow_sync.so bench-peers
	$(Q)BENCH_BUILD=$(BUILD) ROUNDS=$(ROUNDS) tests/bench/run $(WORKLOADS)

bench-peers: $(bench_c_peers) $(bench_dir)/tbb $(bench_dir)/rayon $(bench_dir)/Jdk.class

bench-packages:
	$(Q)missing=; \
	command -v javac >/dev/null || missing="$$missing default-jdk-headless"; \
	command -v $(CXX) >/dev/null || missing="$$missing g++"; \
	pkg-config --exists tbb || missing="$$missing libtbb-dev"; \
	pkg-config --exists libuv || missing="$$missing libuv1-dev"; \
	command -v cargo >/dev/null || missing="$$missing cargo"; \
	ls -d $(crates)/rayon-1* >/dev/null 2>&1 || missing="$$missing librust-rayon-dev"; \
	[ -x /usr/bin/time ] || missing="$$missing time"; \
	command -v tsp >/dev/null || missing="$$missing task-spooler"; \
	[ -z "$$missing" ] || { echo "The benchmark's peers need: apt-get install$$missing" >&2; exit 1; }

$(BUILD)/tpool-bench: $(call objects,$(wildcard tests/bench/*.c)) $(BUILD)/libtpool.a
	$(Q)$(link) -o $@ $^

$(call objects,$(wildcard tests/bench/peers/*.c)): | bench-packages

$(bench_dir)/%.so: tests/bench/plugins/%.c $(flags)
	@mkdir -p $(@D)
	$(Q)$(compile) -Idaemon/plugins -fPIC -shared $(LDFLAGS) -o $@ $<

$(bench_dir)/glib: peer_libs = $(package_libs)
$(bench_dir)/uv: peer_libs = -luv
$(bench_dir)/omp: peer_libs = -fopenmp
$(call objects,tests/bench/peers/omp.c): test_cppflags += -fopenmp

$(bench_c_peers): $(bench_dir)/%: $(BUILD)/obj/tests/bench/peers/%.o $(bench_drivers)
	@mkdir -p $(@D)
	$(Q)$(link) -o $@ $^ $(peer_libs)

$(bench_dir)/tbb: tests/bench/peers/tbb.cpp $(bench_drivers) | bench-packages
	@mkdir -p $(@D)
	$(Q)$(CXX) -std=c++17 -pthread -Wall -Wextra $(CFLAGS) $(LDFLAGS) -o $@ $^ -ltbb

# From Debian's copies of the crates, with no network.
$(bench_dir)/rayon: tests/bench/peers/rayon.rs $(bench_drivers) | bench-packages
	@mkdir -p $@-crate/.cargo
	$(Q)printf '%s\n' '[package]' 'name = "peer"' 'version = "0.0.0"' 'edition = "2021"' \
		'[[bin]]' 'name = "peer"' 'path = "$(abspath $<)"' '[dependencies]' 'rayon = "1"' \
		'[profile.release]' 'lto = true' >$@-crate/Cargo.toml
	$(Q)printf '%s\n' '[source.crates-io]' 'replace-with = "debian"' '[source.debian]' \
		'directory = "$(crates)"' >$@-crate/.cargo/config.toml
	$(Q)cd $@-crate && rm -f target/release/deps/peer-* && cargo rustc --quiet --offline --release -- \
		$(patsubst %,-Clink-arg=%,$(abspath $(bench_drivers))) -Clink-arg=-lc
	$(Q)cp $@-crate/target/release/peer $@

$(bench_dir)/Jdk.class: tests/bench/peers/Jdk.java | bench-packages
	$(Q)javac -J-XX:+PerfDisableSharedMem -d $(@D) $<
