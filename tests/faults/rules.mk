$(filter $(BUILD)/tests/faults/%,$(suites)): $(call objects,tests/e2e/fixture.c) | $$(subjects)

$(BUILD)/obj/tests/faults/%.o: test_cppflags += $(if $(SANITIZE),-DSANITIZED)
