# make pictures: the manual's pictures, from real runs of tpoolctl simulate and tpoolctl top. Needs root.
.PHONY: pictures

pictures: all $(BUILD)/screen-svg | $(BUILD)/obj/has-test
	$(Q)tests/top/pictures/make $(BUILD) docs/images

$(BUILD)/screen-svg: $(BUILD)/obj/tests/top/pictures/screen_svg.o $(archives)
	$(Q)$(link) -o $@ $^ $(package_libs)
