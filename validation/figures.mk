# One target for each measurement in validation/README.md and in the pages under agents_lab/. `make figures` lists them.

DATA := $(or $(DATA),$(HDSIM_DATA),../shared/data)
OUT ?= results/figures
HDSIM ?= $(BIN)/hdsim

TOWNS = $(DATA)/maps/carla
TOWN05 = $(TOWNS)/Town05.xodr
TOWN05_ROUTES = --map $(TOWN05) --routes $(DATA)/leaderboard/routes_town05_long.xml
OUTSIDE_MAPS = $(wildcard $(DATA)/maps/*/*.xodr)
SMALL_CHAT = HuggingFaceTB/SmolLM2-135M-Instruct
SCENIC ?= $(DATA)/Scenic

FOLDER = $(OUT)/$(@:figure-%=%)
HERE = --overwrite --out $(FOLDER)
TIMED = /usr/bin/time --format "%U s of CPU, %M kB at the peak"
# A study exits with 1 if it misses a gate, which is a result and no reason to leave out the commands after it.
GO_ON = || test $$? -eq 1

define NEXT


endef

FIGURES := $(shell sed -n 's/^\(figure-[a-z0-9-]*\):.*/\1/p' validation/figures.mk)
.PHONY: figures $(FIGURES)
$(FIGURES): export HDSIM_DATA = $(DATA)
$(FIGURES): $(if $(filter file,$(origin HDSIM)),.venv/installed-bench)

figures:
	@awk -F ':.*## ' '/^figure-/ { printf "%-26s%s\n", $$1, $$2 }' validation/figures.mk

figure-speed: ## Speed beside other simulators
	$(HDSIM) bench peers --map $(TOWN05) --seed 20 $(HERE)

figure-scale: ## The cost of a vehicle-step as the world grows
	$(HDSIM) bench scale --seed 20 $(HERE)

figure-cores: ## What a second core gives
	$(HDSIM) bench cores --map $(TOWN05) --seed 20 $(HERE)

figure-episode: ## The speed of a recorded and scored episode
	$(HDSIM) bench episode --map $(TOWN05) --seed 20 $(HERE)

figure-memory: ## Memory over a long run and a large campaign
	$(HDSIM) bench memory campaign --seed 20 $(HERE)

figure-start: ## Start-up, and the first compilation
	$(HDSIM) bench start $(HERE)

figure-town05: ## The HDSim paper's set-up: scores on Town05, and how long it takes
	$(TIMED) $(HDSIM) stress $(TOWN05_ROUTES) --repeats 3 $(HERE)/seed-0
	$(HDSIM) stress $(TOWN05_ROUTES) --repeats 3 --seed 1 $(HERE)/seed-1

figure-demo: ## The demo's scores, and its collisions with other seeds
	$(foreach seed,0 10 11 12 13 14 15 16 17 18 19,$(HDSIM) stress --seed $(seed) $(HERE)/seed-$(seed)$(NEXT))

figure-basic: ## The score of basic in normal traffic on every map
	$(foreach map,town highway roundabout grid $(OUTSIDE_MAPS),$(HDSIM) stress --map $(map) --traffic normal \
	--routes 10 --repeats 2 --seed 20 $(HERE)/$(notdir $(basename $(map)))$(NEXT))

figure-drops: ## Scores among each of the 18 styles
	$(HDSIM) study drops --map $(TOWN05) --seed 20 $(HERE)

figure-search: ## Failures that each method of search finds, and docs/images/search.png
	$(HDSIM) study search --map $(TOWN05) --seed 20 $(HERE)/Town05 $(GO_ON)
	cp $(FOLDER)/Town05/search.png docs/images/search.png
	$(HDSIM) study search --map $(TOWNS)/Town10HD.xodr --seed 20 $(HERE)/Town10HD

figure-boundary: ## The edge of failure on UN R157's cut-in, and docs/images/boundary.png
	$(HDSIM) study boundary --alks $(DATA)/openscenario/alks --seed 20 $(HERE) $(GO_ON)
	cp $(FOLDER)/boundary.png docs/images/boundary.png

figure-bugs: ## Planted bugs that a search exposes
	mkdir -p $(OUT)/bug-maps && cp $(TOWN05) $(TOWNS)/Town10HD.xodr $(OUT)/bug-maps
	$(HDSIM) study bugs --maps $(OUT)/bug-maps --bugs later,harmless,repeated --seed 24 $(HERE)

figure-groups: ## Whether groups sort failures by their true bug
	$(HDSIM) study groups --map $(TOWN05) --seed 21 $(HERE)

figure-against: ## Episodes that --against needs to find a regression
	$(HDSIM) study against --seed 20 $(HERE)

figure-verdicts: ## Verdicts and causes where the answer is known
	$(HDSIM) study blame --seed 8 $(HERE)

figure-evidence: ## Verdicts against other stacks that drive the same encounters
	$(HDSIM) study verdicts --map $(TOWNS)/Town04.xodr --seed 32 $(HERE)

LABELLED = $(patsubst %,$(TOWNS)/%.xodr,Town02 Town04 Town06) \
	$(patsubst %,$(DATA)/maps/esmini/%.xodr,e6mini-lht fabriksgatan_traffic_lights soderleden)

figure-labels: ## Plots of crashes, and with a labels.json beside them, how far the findings agree
	mkdir -p $(OUT)/labelled-maps && cp $(LABELLED) $(OUT)/labelled-maps
	$(HDSIM) study labels --maps $(OUT)/labelled-maps --seed 31 $(HERE)

figure-gates: ## Sound stacks under a gate, and the first seconds of encounters
	$(HDSIM) study gates --maps $(DATA)/maps --seed 6 $(HERE)/gates $(GO_ON)
	$(HDSIM) study starts --maps $(TOWNS) --seed 31 $(HERE)/starts

figure-shrinking: ## Failures that shrink to cases
	$(HDSIM) study shrinking --map $(TOWN05) --seed 20 $(HERE)

figure-animation: ## The README's animation
	$(HDSIM) stress docs/images/failure-case $(HERE)
	$(HDSIM) export $(FOLDER)/episodes/0000-* --overwrite --out docs/images/failure.gif

figure-clean: ## Faults in normal traffic
	$(HDSIM) study clean --maps $(DATA)/maps --seed 20 $(HERE)

figure-long-runs: ## Collisions and jams in long, dense runs
	$(HDSIM) study long-runs --maps $(DATA)/maps --seed 21 $(HERE)

figure-everyday: ## How often everyday drivers crash
	$(HDSIM) study everyday --seed 21 $(HERE)

figure-capacity: ## How much a lane carries
	$(HDSIM) study capacity --seed 20 $(HERE)

figure-traits: ## The effect of each trait, and of a finer step
	$(HDSIM) study traits --seed 20 $(HERE)/traits $(GO_ON)
	$(HDSIM) study step --seed 20 $(HERE)/step

figure-following: ## Car following beside NGSIM
	$(HDSIM) study following --seed 21 $(HERE)

figure-realism: ## SUMO's drivers, OpenACC, and telling styles apart
	$(foreach map,grid $(patsubst %,$(TOWNS)/%.xodr,Town01 Town06 Town05 Town10HD),$(HDSIM) realism --seed 21 \
	--map $(map) $(HERE)/$(notdir $(basename $(map)))$(NEXT))

figure-impairments: ## Doses beside their published effects
	$(HDSIM) study impairments --seed 21 $(HERE)

figure-estimate: ## Crash rates, with and without branching
	$(HDSIM) study estimate --seed 21 $(HERE)

figure-descriptions: ## How well descriptions of drivers are read
	$(HDSIM) study descriptions --llm hf $(HERE)

figure-model-calls: ## What language models cost in the HDSim paper's set-up
	$(HDSIM) stress --map $(TOWN05) --traffic mixed --routes 1 --repeats 2 --llm hf:$(SMALL_CHAT) $(HERE)/campaign
	$(foreach llm,hf:$(SMALL_CHAT) hf library,$(HDSIM) run --map $(TOWN05) --traffic mixed --duration 300 --no-record \
	--llm $(llm) $(HERE)/$(notdir $(llm))$(NEXT))

figure-ablation: ## Perception programs beside controller parameters with noise
	$(HDSIM) study ablation --llm hf:$(SMALL_CHAT) --seed 20 $(HERE)

figure-inject: ## Planted instructions, with and without FATH
	$(HDSIM) lab inject --llm hf:$(SMALL_CHAT) --seed 20 $(HERE)

figure-catalogue: ## How often each scenario's encounter happens
	$(HDSIM) study catalogue --maps $(DATA)/maps --seed 5 $(HERE)

figure-sentences: ## Scenarios from sentences
	$(HDSIM) study sentences --llm hf $(HERE)

figure-openscenario: ## OpenSCENARIO files beside esmini's traces
	HDSIM_SLOW_TESTS=1 $(HDSIM:hdsim=pytest) -v tests/scenarios/openscenario/test_public_sets.py

figure-ncap: ## Every combination of Euro NCAP's scenarios, with each built-in stack
	$(foreach stack,basic careful,$(TIMED) $(HDSIM) stress $(DATA)/openscenario/ncap --stack $(stack) $(HERE)/$(stack)$(NEXT))

figure-scenic: ## Scenic's own examples, and its speed on hdsim
	$(HDSIM) study scenic --programs $(SCENIC)/examples/driving --programs $(SCENIC)/examples/carla/Carla_Challenge $(HERE)

figure-learning: ## The Gymnasium environment beside highway-env
	$(HDSIM) study learning $(HERE)

figure-map-loading: ## Time and memory to load a map, with an empty cache and a full one
	rm -rf $(FOLDER)
	$(foreach map,$(TOWNS)/Town04.xodr $(TOWNS)/Town04.xodr grid:51x51 grid:51x51,HDSIM_CACHE=$(FOLDER)/cache $(TIMED) \
	$(HDSIM) map check $(map)$(NEXT))

figure-map-accuracy: ## Maps as hdsim reads them, beside CARLA's reader
	$(HDSIM:hdsim=pytest) -v tests/hdsim/roads/test_against_carla.py

figure-bridge: ## Drivers through the CARLA bridge, beside the embedded engine
	$(HDSIM) study bridge --seed 22 $(HERE)

figure-carla-server: ## CARLA's Traffic Manager on hdsim's server
	$(foreach map,$(TOWNS)/Town01.xodr town $(TOWN05),$(HDSIM) study carla-server --map $(map) --seed 2 \
	$(HERE)/$(notdir $(basename $(map))) $(GO_ON)$(NEXT))

figure-explore: ## MACE beside its baselines
	$(HDSIM) lab explore $(HERE)

figure-two-peers: ## Locking onto one of two peers
	$(HDSIM) lab explore --two-peers --llm hf:$(SMALL_CHAT) --seeds 12 $(HERE)

figure-uncertainty: ## Uncertainty as a sign of failure
	$(HDSIM) lab uncertainty $(HERE)

figure-director: ## The director under each method of training
	$(HDSIM) lab train --method all --seeds 5 --test-map $(TOWN05) --test-episodes 600 $(HERE)

figure-small-directors: ## The quick director, and one trained through LoRA
	$(HDSIM) lab train --quick $(HERE)/quick
	$(HDSIM) lab train --model $(SMALL_CHAT) --episodes 96 --recipe prompts=4 --recipe passes=1 --test-episodes 10 $(HERE)/lora

figure-advantage: figure-director ## Progress advantage and the implicit reward models
	$(HDSIM) lab advantage --encounters 120 $(foreach seed,0 1 2 3 4,--director $(OUT)/director/directors/grpo-$(seed)) $(HERE)

figure-monitor: ## The monitor beside its baselines
	$(HDSIM) lab monitor --other-map $(TOWN05) $(HERE)/full
	$(HDSIM) lab monitor --quick $(HERE)/quick
	$(HDSIM) stress --routes 6 --repeats 1 --traffic normal --traffic mixed --seed 7 --monitor $(FOLDER)/full $(HERE)/routes
