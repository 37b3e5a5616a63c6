# make           builds ./dnntrain, and installs nothing
# make demo      installs missing packages, builds, and trains conf/digits.ini
# make test      installs missing packages, builds, and runs the tests
# make install   copies the program, manual and examples under PREFIX; make uninstall removes them
# make dist      packs all that with mpiexec and the libraries, to unpack anywhere
# CC, CFLAGS, CPPFLAGS, LDFLAGS, MPICC and CUDA_HOME work as usual. CUDA=no builds for the CPU alone.

VERSION := $(shell sed -n 's/.*DNNTRAIN_VERSION "\(.*\)"/\1/p' src/base/version.h)
BUILD ?= build

# `sudo make install` has none of the user's environment, and must not build another program.
ifeq ($(MAKECMDGOALS),install)
-include $(BUILD)/compiler.choices $(BUILD)/cuda.choices
endif

CFLAGS ?= -O3 -g
MPICC ?= $(firstword $(shell command -v mpicc.mpich mpicc))

# The wrapper supplies only flags, so that CC stays the user's choice.
MPI_FLAGS := $(if $(MPICC),$(shell $(MPICC) -show 2>/dev/null))
MPI_INCLUDES := $(patsubst -I%,-isystem %,$(filter -I%,$(MPI_FLAGS)))
MPI_LIBS := $(filter -L% -l% -Wl%,$(MPI_FLAGS))

SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
INCLUDES := -D_GNU_SOURCE -Isrc -Icuda -isystem $(BUILD)/generated $(MPI_INCLUDES) $(CPPFLAGS)
C_FLAGS := -std=gnu11 -fopenmp -fno-math-errno -fno-trapping-math $(WARNINGS) $(SANITIZER_FLAGS)
LINK = $(CC) -fopenmp $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS)
LIBS := -ldnnl -linih -lcjson -lcsv -lprotobuf-c -lutf8proc -lz $(MPI_LIBS) -lm -ldl -lpthread

SOURCES := $(wildcard src/*/*.c src/*/*/*.c)
GENERATED := $(BUILD)/generated/onnx.pb-c.c
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED:.c=.o)
LIBRARY := $(BUILD)/libdnntrain.a

REQUIRE = CC='$(CC)' CPPFLAGS='$(CPPFLAGS) $(filter -I%,$(CFLAGS))' MPICC='$(MPICC)' tests/setup/require
# Targets that install packages go on in a second make, which sees them.
IN_PARALLEL = --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all demo clean
.DELETE_ON_ERROR:
.SECONDARY:
all: dnntrain

include cuda/build.mk

# $(call remember,FILE,VARIABLES): a rule that rewrites FILE whenever one of the variables changes.
assignments = $(foreach name,$1,'$(name) := $(subst $$,$$$$,$(subst ',,$(strip $($(name)))))')
define remember
ifneq ($$(shell printf '%s\n' $$(call assignments,$2) | cmp -s - $1 || echo changed),)
.PHONY: $1
endif
$1:
	@$$(REQUIRE) build
	@mkdir -p $$(@D)
	@printf '%s\n' $$(call assignments,$2) >$$@
endef
$(eval $(call remember,$(BUILD)/compiler.choices,CC CFLAGS CPPFLAGS LDFLAGS MPICC SANITIZE))
$(eval $(call remember,$(BUILD)/cuda.choices,CUDA NVCC CUDA_ARCHS))
$(BUILD)/cuda.choices: | $(BUILD)/compiler.choices
$(CUDA_OBJECTS): | $(BUILD)/cuda.choices

demo:
	@$(REQUIRE) --install build
	@echo Building.
	@$(MAKE) $(IN_PARALLEL) all
	./dnntrain conf/digits.ini --overwrite
	./dnntrain eval conf/digits.ini

dnntrain: $(BUILD)/dnntrain
	cp -f $< $@

$(BUILD)/dnntrain: $(BUILD)/main.o $(CUDA_OBJECTS) $(LIBRARY)
	$(LINK) -o $@ $^ $(LIBS) $(CUDA_LIBS)

$(LIBRARY): $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c $(BUILD)/compiler.choices
	@mkdir -p $(@D)
	$(CC) $(INCLUDES) $(C_FLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(GENERATED): src/model/export/onnx.proto | $(BUILD)/compiler.choices
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED:.c=.o): $(GENERATED) $(BUILD)/compiler.choices
	$(CC) $(INCLUDES) $(SANITIZER_FLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/src/model/export/onnx_graph.o: $(GENERATED)

clean:
	rm -rf $(BUILD) dnntrain

include tests/tests.mk $(wildcard tests/*/build.mk)
-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
