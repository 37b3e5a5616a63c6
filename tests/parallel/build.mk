# `paced` is dnntrain itself, with steps that the environment can slow down or interrupt.
PACED := $(BUILD)/tests/tools/paced

# It is built with make_speech, which the same tests use.
$(BUILD)/tests/tools/make_speech: | $(PACED)

$(PACED): $(BUILD)/main.o $(BUILD)/tests/parallel/paced.o $(CUDA_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -Wl,--wrap=cpu_backend_open -o $@ $^ $(LIBS) $(CUDA_LIBS)
