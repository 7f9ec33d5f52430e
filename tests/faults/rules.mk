$(filter $(BUILD)/tests/faults/%,$(suites)): $(call objects,tests/e2e/fixture.c) | $$(subjects)
