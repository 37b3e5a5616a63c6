# device_choice brings its own back ends, so it is linked without the real ones. It is built with
# comm_check, which the same tests use.
$(BUILD)/tests/tools/comm_check: | $(BUILD)/tests/tools/device_choice

$(BUILD)/tests/tools/device_choice: $(BUILD)/tests/comm/device_choice.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/tests/comm/exchange_bench: %: %.o $(LIBRARY)
	$(LINK) -o $@ $^ $(LIBS)
