PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, and each would otherwise compile the source again.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile --no-loadscope-reorder --durations=20

.PHONY: demo test quick lint kernels benchmark gpu-check msr-model

demo: .venv/installed data/demo.zip
	$(BIN)/motion-pde fit --config demo.yaml --data.root data/demo.zip

test: .venv/installed
	$(MAKE) --jobs=2 lint kernels
	$(PYTEST)

quick: .venv/installed
	$(PYTEST) -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kernels: .venv/installed
	OMP_NUM_THREADS=1 PYTHONPATH=. $(BIN)/python tests/warm_up.py

benchmark: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'
	$(BIN)/python benchmarks/point_clouds.py
	PYTHONPATH=.:tests $(BIN)/python benchmarks/stream.py
	$(BIN)/python benchmarks/ntu_cache.py
	$(BIN)/python benchmarks/leak_check.py

gpu-check: .venv/installed
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("error: PyTorch finds no GPU")'
	$(BIN)/pytest tests/gpu
	$(BIN)/python benchmarks/gpu.py > gpu-check.json
	@cat gpu-check.json

# For example: make reproduce-table2 RECIPE=paper SEEDS="0 1" FRAMES="4 8" OUT=runs/mine
reproduce-%: .venv/installed
	$(BIN)/motion-pde reproduce $* $(if $(RECIPE),--recipe "$(RECIPE)") $(if $(SEEDS),--seeds $(SEEDS)) \
		$(if $(FRAMES),--columns $(FRAMES)) $(if $(OUT),--out "$(OUT)") $(FLAGS)

# Trains the shipped model again, and scores it as it is shipped.
msr-model: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/motion-pde fit --config msr-best.yaml --data.mirror true --data.max_slowdown 4 \
		--run_dir runs/msr-model
	$(BIN)/python -m lightning_app.compact runs/msr-model/last.ckpt lightning_app/models/msr.ckpt
	$(BIN)/motion-pde test --ckpt_path msr

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,formats,onnx]'
	touch $@

data/demo.zip: datamodules/demo.py | .venv/installed
	$(BIN)/python -m datamodules.demo $@
