# make test-gpu         runs the tests of the CUDA back end on a real GPU
# make test-cuda-host   runs them on the CPU: the sources in cuda/, against the stand-ins in machine/

HOST_BUILD := $(BUILD)/cuda_host
HOST_MACHINE := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/cuda_host/machine/*.c))
HOST_PROGRAMS := $(addprefix $(HOST_BUILD)/,conformance_test gpu_test misuse dnntrain)
GPU_TEST := $(BUILD)/tests/cuda_host/gpu_test

# The C files are the product's own objects. Only kernels are compiled again.
HOST_BACK_END := $(patsubst $(BUILD)/cuda/kernels/%,$(HOST_BUILD)/kernels/%,$(CUDA_OBJECTS))

# A misaligned vector access is an error on a GPU, so it is one here.
HOST_KERNEL_FLAGS := -xc++ -std=c++17 -include tests/cuda_host/machine/device_code.cuh \
    -fno-exceptions -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error \
    -Wno-unknown-pragmas

$(HOST_MACHINE) $(BUILD)/tests/cuda_host/misuse.o: INCLUDES += $(CUDA_CPPFLAGS)
$(HOST_MACHINE) $(BUILD)/tests/cuda_host/misuse.o: $(BUILD)/cuda/choice

HOST_KERNEL_COMPILE = $(CC) $(INCLUDES) $(CUDA_CPPFLAGS) $(HOST_KERNEL_FLAGS) $(WARNINGS) \
    $(SANITIZER_FLAGS) -O1 -g1 -MMD -MP -c -o $@ $<
HOST_LINK = $(LINK) -rdynamic -Wl,--wrap=dlopen -o $@ $(filter %.o,$^) $(filter %.a,$^) \
    -lcmocka $(LIBS) -lrt
HOST_COMMON := $(HOST_MACHINE) $(BUILD)/tests/unit/support.a $(LIBRARY)

$(HOST_BUILD)/kernels/%.o: cuda/kernels/%.cu $(BUILD)/cuda/choice $(BUILD)/compiler.choices
	@mkdir -p $(@D)
	$(HOST_KERNEL_COMPILE)

$(HOST_BUILD)/dnntrain: $(BUILD)/main.o
$(HOST_BUILD)/conformance_test: $(BUILD)/tests/unit/conformance_test.o
$(HOST_BUILD)/gpu_test: $(GPU_TEST).o
$(HOST_BUILD)/misuse: $(BUILD)/tests/cuda_host/misuse.o
$(HOST_PROGRAMS): $(HOST_BACK_END) $(HOST_COMMON)
	$(HOST_LINK)

$(GPU_TEST): $(GPU_TEST).o $(BUILD)/tests/unit/support.a $(LIBRARY) $(CUDA_OBJECTS)
	$(LINK) -o $@ $^ -lcmocka $(LIBS) $(CUDA_LIBS)

# For faults.bats. PLANTED is a changed copy of cuda/, and only its PLANTED_PARTS are compiled.
ifdef PLANTED
$(PLANTED)/%.o: SANITIZER_FLAGS := # they would only slow the compiler down
$(PLANTED)/%.o: $(PLANTED)/%.cu
	$(HOST_KERNEL_COMPILE)
$(PLANTED)/%.o: $(PLANTED)/%.c
	$(CC) $(INCLUDES) $(CUDA_CPPFLAGS) $(C_FLAGS) -c -o $@ $<
$(PLANTED)/dnntrain: $(BUILD)/main.o
$(PLANTED)/conformance_test: $(BUILD)/tests/unit/conformance_test.o
$(PLANTED)/gpu_test: $(GPU_TEST).o
$(HOST_PROGRAMS:$(HOST_BUILD)/%=$(PLANTED)/%): $(PLANTED_PARTS:%=$(PLANTED)/%.o) $(HOST_COMMON) \
		$(filter-out $(addprefix %/,$(PLANTED_PARTS:=.o)),$(HOST_BACK_END))
	$(HOST_LINK)
endif

# $(call run_gpu_tests,PROGRAM,FOLDER OF conformance_test,gpu_test,FILES)
run_gpu_tests = DNNTRAIN='$(abspath $1)' CONFORMANCE_TEST='$(abspath $2/conformance_test)' \
    GPU_TEST='$(abspath $3)' TEST_TOOLS='$(abspath $(BUILD)/tests/tools)' \
    bats --tap --timing --print-output-on-failure $(patsubst %,tests/cuda_host/%.bats,$4)
run_host_tests = CUDA_HOST='$(abspath $(HOST_BUILD))' MAKE='$(MAKE)' \
    $(call run_gpu_tests,$(HOST_BUILD)/dnntrain,$(HOST_BUILD),$(HOST_BUILD)/gpu_test,$1)

.PHONY: test-gpu test-cuda-host
test-gpu: $(BUILD)/dnntrain $(BUILD)/tests/unit/conformance_test $(GPU_TEST) $(TEST_TOOLS)
	@$(call run_gpu_tests,$(BUILD)/dnntrain,$(BUILD)/tests/unit,$(GPU_TEST),gpu)

HOST_LEFT_OUT := $(strip $(or $(CUDA_LEFT_OUT), \
    $(if $(and $(CUDA_HAS_CUDNN),$(CUDA_HAS_NCCL)),,the headers of cuDNN or NCCL are missing), \
    $(if $(filter x86_64,$(shell uname -m)),,the fibers are written for x86-64)))
ifneq ($(HOST_LEFT_OUT),)
test-cuda-host:
	@printf '1..1\nok 1 $@ # SKIP skipped, since %s\n' '$(HOST_LEFT_OUT)'
else
test-programs: $(HOST_PROGRAMS)
test-cuda-host: $(HOST_PROGRAMS) $(TEST_TOOLS)
	@$(call run_host_tests,machine gpu faults)
endif
