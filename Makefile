# Always `--workspace --all-targets`: any other choice changes the features beneath aws-sdk-ec2,
# and compiles it again.
ALL := --workspace --all-targets --locked

SEEDS ?= 10000
FIRST_SEED ?= 0
ORACLE_SEEDS ?= 0..25
ARCHITECTURE ?= x86_64
export HEADCOUNT_TOOLS ?= $(CURDIR)/.tools
# The Debian suite whose Slurm the local cloud runs.
export HEADCOUNT_SLURM_SUITE ?= trixie

TOOLS := $(HEADCOUNT_TOOLS)
BIN := $(or $(CARGO_TARGET_DIR),target)/debug
DIST := headcount-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
FUNCTIONS := scale track reconcile teardown
# cargo-lambda's own settings, LTO in one unit, take 13 GiB and several minutes for each function.
CARGO_LAMBDA := PATH="$(TOOLS)/lambda/bin:$$PATH" cargo lambda build --release --locked --disable-optimizations
LAMBDA := $(CARGO_LAMBDA) -p headcount-functions --output-format zip $(if $(filter arm64,$(ARCHITECTURE)),--arm64,--x86-64)
SCRIPTS = .ci/run $(shell find benches cli functions infra local-cloud shared tests -name '*.sh') \
	local-cloud/bin/* local-cloud/machine/bin/* local-cloud/machine/real/mount.nfs
# Without its default feature, the crate of benchmarks doesn't need the AWS SDK.
PURE_BENCH := cargo run -q --locked --release -p headcount-benches --no-default-features --bin
# `make up` starts no scheduler unless it is given one, but `make demo` needs one.
DEMO_SCHEDULER := $(or $(SCHEDULER),slurm)
# Ray and ClearML come from PyPI, and Slurm and HTCondor from Debian. packages.sh installs Grid Engine.
TOOLS_FOR_htcondor := $(TOOLS)/htcondor/version
TOOLS_FOR_ray := $(TOOLS)/ray/installed
TOOLS_FOR_clearml := $(TOOLS)/clearml/installed
TOOLS_FOR_slurm := $(TOOLS)/slurm-$(HEADCOUNT_SLURM_SUITE)/version
TOOLS_FOR_oldslurm := $(TOOLS)/slurm-bookworm/version
SOAK := cargo run --locked --release -p headcount-sim --bin soak --
TEST := AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true \
	cargo test $(ALL) --no-fail-fast -- --test-threads 4

.PHONY: help demo test test-newest-slurm oracle soak planted-faults bench bench-planner bench-bill bench-replay lint up down deploy release dist build tools images zips

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 20

demo: build tools $(TOOLS_FOR_$(DEMO_SCHEDULER)) ## Scale from zero and back; SCHEDULER=slurm, gridengine, htcondor, ray, clearml or command
	@bash local-cloud/machine/packages.sh $(DEMO_SCHEDULER)
	@$(BIN)/local-cloud demo $(DEMO_SCHEDULER)

test: build tools $(TOOLS_FOR_slurm) $(TOOLS_FOR_oldslurm) $(TOOLS_FOR_htcondor) $(TOOLS_FOR_ray) $(TOOLS_FOR_clearml) $(TOOLS)/ray-libraries/installed $(TOOLS)/models/installed images ## Run every test
	@bash local-cloud/machine/packages.sh slurm gridengine containers
	@# The tests spend a fifth of their time waiting, which the seeds use.
	nice -n 19 $(SOAK) 2000 0 & $(TEST); tests=$$?; wait $$! && exit $$tests

# With CI set, a test that can't run fails instead of being skipped.
test-newest-slurm: build tools $(TOOLS)/slurm-sid/version images ## Run the Slurm tests on the Slurm of Debian unstable; RECORD=1 keeps its outputs
	@bash local-cloud/machine/packages.sh slurm
	CI=true HEADCOUNT_SLURM_SUITE=sid $(if $(RECORD),HEADCOUNT_RECORD="$(CURDIR)/tests/samples/newest-slurm.txt") \
		$(TEST) ::slurm

oracle: build tools $(TOOLS_FOR_slurm) $(TOOLS_FOR_oldslurm) $(TOOLS)/slurm-sid/version ## Compare our reading of jobs with each real scheduler's, for ORACLE_SEEDS
	@bash local-cloud/machine/packages.sh slurm gridengine
	CI=true HEADCOUNT_ORACLE_SEEDS=$(ORACLE_SEEDS) $(TEST) --nocapture oracle::
	CI=true HEADCOUNT_ORACLE_SEEDS=$(ORACLE_SEEDS) HEADCOUNT_SLURM_SUITE=sid $(TEST) --nocapture --skip old_slurm oracle::slurm

soak: ## Run SEEDS simulations, from FIRST_SEED on
	$(SOAK) $(SEEDS) $(FIRST_SEED)

planted-faults: ## Show that the checks catch each fault in tests/planted-faults.toml; or only FAULTS
	python3 tests/planted_faults.py $(FAULTS)

bench-planner: ## Time the planner
	@$(PURE_BENCH) bench-planner

bench-replay: ## Time `simulate` on made-up logs of a million jobs
	@$(PURE_BENCH) bench-replay

bench-bill: ## Find what is paid beyond the jobs' own CPU hours, on the job logs in TRACES
	@$(if $(TRACES),$(PURE_BENCH) bench-bill -- $(TRACES),echo 'SKIPPED bench-bill: name job logs in TRACES' >&2)

bench: build tools dist $(TOOLS_FOR_slurm) $(TOOLS_FOR_ray) ## Run every benchmark, in about an hour once built; or only CASES on the local cloud
	@bash local-cloud/machine/packages.sh slurm gridengine
ifndef CASES
	@$(MAKE) -s bench-planner bench-bill bench-replay
	@RAY_USAGE_STATS_ENABLED=0 $(TOOLS)/ray/bin/python benches/ray_planner.py
endif
	@folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && tar -xzf target/$(DIST).tar.gz -C "$$folder" && \
		$(LAMBDA) --bin bare --lambda-dir "$$folder/$(DIST)/target/lambda" && \
		HEADCOUNT_RELEASE="$$folder/$(DIST)" $(BIN)/bench $(CASES)

lint: $(TOOLS)/lint/installed $(TOOLS)/sam/installed ## Check formatting, and run every linter
	cargo fmt --check
	cargo clippy $(ALL) -- -D warnings
	$(TOOLS)/bin/shellcheck $(SCRIPTS)
	$(TOOLS)/bin/cfn-lint infra/template.yaml infra/head.yaml
	$(TOOLS)/bin/ruff check --no-cache benches infra local-cloud shared tests/planted_faults.py
	$(TOOLS)/bin/ruff format --no-cache --line-length 100 --check benches infra local-cloud shared tests/planted_faults.py
	$(TOOLS)/bin/mypy --strict --cache-dir /dev/null --ignore-missing-imports benches infra/examples $(shell find shared/core/src -name '*.py') tests/planted_faults.py local-cloud/strict_ministack.py
	python3 tests/planted_faults.py --check

up: build tools $(TOOLS_FOR_$(SCHEDULER)) ## Start the local cloud in the background; with SCHEDULER, a real scheduler too
	@bash local-cloud/machine/packages.sh $(SCHEDULER)
	@$(BIN)/local-cloud up $(SCHEDULER)

down: ## End the local cloud, and forget its state
	@if [ -x $(BIN)/local-cloud ]; then $(BIN)/local-cloud down; fi

release: $(TOOLS)/lambda/installed ## Build the functions for Lambda, in target/lambda
	$(LAMBDA) $(FUNCTIONS:%=--bin %) --lambda-dir target/lambda

dist: release ## Pack the command, the functions and the templates into one archive, in target
	CARGO_TARGET_DIR=target/cli $(CARGO_LAMBDA) -p headcount --target x86_64-unknown-linux-gnu.2.17 --lambda-dir target/cli
	rm -rf target/$(DIST) && mkdir -p target/$(DIST)/bin target/$(DIST)/target
	cp target/cli/headcount/bootstrap target/$(DIST)/bin/headcount
	cp -r README.md docs infra target/$(DIST)/ && cp -r target/lambda target/$(DIST)/target/
	tar -czf target/$(DIST).tar.gz -C target $(DIST)

deploy: $(TOOLS)/sam/installed ## Deploy to AWS; CLUSTER=name, and any PARAMETERS="Key=Value ..."
	$(if $(CLUSTER),,$(error name the cluster: make deploy CLUSTER=name))
	$(MAKE) release
	$(TOOLS)/bin/sam deploy -t infra/template.yaml --stack-name headcount-$(CLUSTER) --resolve-s3 \
		--capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
		--parameter-overrides ClusterName=$(CLUSTER) Architecture=$(ARCHITECTURE) $(PARAMETERS)

build:
	cargo build $(ALL)
	@$(MAKE) --no-print-directory -s zips

# The local cloud runs the dev binaries, stripped.
zips: $(FUNCTIONS:%=$(BIN)/lambda/%/bootstrap.zip)

$(BIN)/lambda/%/bootstrap.zip: $(BIN)/%
	mkdir -p $(@D)
	strip -o $(@D)/bootstrap $<
	cd $(@D) && python3 -c 'from zipfile import *; z = ZipFile("new.zip", "w", ZIP_DEFLATED, compresslevel=1); z.write("bootstrap"); z.close()'
	rm $(@D)/bootstrap && mv $(@D)/new.zip $@

tools: $(TOOLS)/ministack/installed $(TOOLS)/sam/installed

# The stock images of the machines that really boot. Ray's pip downloads their wheels.
images: $(TOOLS_FOR_ray)
	@bash local-cloud/machine/packages.sh images
	@for suite in bookworm trixie; do bash local-cloud/build-image.sh $$suite $(TOOLS)/image-$$suite || exit; done

$(TOOLS)/slurm-%/version: FORCE
	@bash local-cloud/machine/packages.sh slurm
	@bash local-cloud/unpack.sh slurm $* $(@D)

$(TOOLS)/htcondor/version: FORCE
	@bash local-cloud/machine/packages.sh htcondor
	@bash local-cloud/unpack.sh htcondor trixie $(@D)

# Each set of tools has its own environment, since their pins conflict.
$(TOOLS)/%/installed: FORCE
	@cmp -s tools/$*.txt $@ || { \
		echo "Installing $$(xargs <tools/$*.txt) into $(TOOLS)" && \
		python3 -m venv --clear $(@D) && $(@D)/bin/pip install -q -r tools/$*.txt && mkdir -p $(TOOLS)/bin && \
		for tool in cfn-lint ministack mypy ruff sam shellcheck; do \
			[ ! -e $(@D)/bin/$$tool ] || ln -sf $(@D)/bin/$$tool $(TOOLS)/bin/; \
		done && cp tools/$*.txt $@; }

FORCE:
