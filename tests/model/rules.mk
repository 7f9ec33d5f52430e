# `make model` checks pool.pml with Spin; `make model-deep` adds searches that take minutes.
# A scenario is a list of -D options, joined by "+", with "-" for "=".
model_holds := HANG HANG+OFFER+CORE-0 HANG+WORKERS-1+TASKS-3 STOP-DRAINING+TASKS-1 \
	STOP-DRAINING+WORKERS-1+TASKS-3 STOP-STOPPING+OFFER+CORE-0
model_fails := HANG+BREAK_HAND_OVER HANG+BREAK_RECHECK HANG+WORKERS-1+TASKS-3+BREAK_ROOM_GUARD \
	STOP-DRAINING+TASKS-1+BREAK_DISMISSAL
model_deep := HANG+TASKS-3 HANG+OFFER HANG+CORE-0+TASKS-3 STOP-DRAINING STOP-STOPPING+CORE-0+TASKS-3

model_targets := $(addprefix model-holds/,$(model_holds)) $(addprefix model-fails/,$(model_fails))
model_deep_targets := $(addprefix model-holds/,$(model_deep))

.PHONY: model model-deep $(model_targets) $(model_deep_targets)
ci_checks += model

model: $(model_targets)
model-deep: model $(model_deep_targets)

$(model_targets) $(model_deep_targets): model-%:
	$(Q)CC="$(CC)" tests/model/check $(BUILD)/model/$(*F) $(*D) $(subst -,=,$(subst +, ,$(*F)))
