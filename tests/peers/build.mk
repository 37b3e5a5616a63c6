# `make test-peers` checks training against PyTorch, and exported models in their real consumers.
#   PEERS=conv          runs only the cases with that in their name
#   PEERS_PYTHON=PATH   a Python that has tests/peers/requirements.txt
#   KALDI_BIN=FOLDER    where nnet-forward is; otherwise micromamba, mamba or conda installs Kaldi
KALDI_BIN ?= $(BUILD)/peers/kaldi/bin
CONDA ?= $(firstword $(shell command -v micromamba || command -v mamba || command -v conda))

.PHONY: test-peers
test-peers: $(BUILD)/dnntrain $(call python_ready,peers) $(KALDI_BIN)/nnet-forward
	@$(PYTHON_OF_PEERS) -B tests/peers/peers.py --dnntrain $< --kaldi $(KALDI_BIN) '$(PEERS)'

$(BUILD)/peers/kaldi/bin/nnet-forward:
	$(if $(CONDA),,$(error Kaldi is missing: install micromamba or conda, or set KALDI_BIN))
	$(CONDA) create --yes --quiet --prefix $(abspath $(BUILD)/peers/kaldi) \
		--override-channels --channel conda-forge 'kaldi=*=cpu*'
