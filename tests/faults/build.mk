test-programs: $(BUILD)/tests/tools/file_faults.so

$(BUILD)/tests/tools/file_faults.so: tests/faults/file_faults.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) -O1 -shared -fPIC -o $@ $< -ldl
