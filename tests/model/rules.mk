# `make model` checks the models here with Spin; `make model-deep` adds searches that take minutes.
# A scenario is a model's name and its -D options, joined by "+", with "-" for "=".
model_holds := $(addprefix pool+,HANG HANG+OFFER+CORE-0 HANG+WORKERS-1+TASKS-3 \
	STOP-DRAINING+TASKS-1 STOP-DRAINING+WORKERS-1+TASKS-3 STOP-STOPPING+OFFER+CORE-0) \
	deque group listen steal steal+GUEST steal+TIMER spare
model_fails := $(addprefix pool+,HANG+BREAK_HAND_OVER HANG+BREAK_RECHECK \
	HANG+WORKERS-1+TASKS-3+BREAK_ROOM_GUARD STOP-DRAINING+TASKS-1+BREAK_DISMISSAL) \
	deque+BREAK_CLAIM group+BREAK_CREDIT listen+BREAK_LOCK listen+BREAK_TIDY steal+BREAK_HAND_OVER \
	steal+GUEST+BREAK_STAND_UP steal+TIMER+BREAK_GUARD spare+BREAK_CREDIT spare+BREAK_BITS
model_deep := $(addprefix pool+,HANG+TASKS-3 HANG+OFFER HANG+CORE-0+TASKS-3 STOP-DRAINING \
	STOP-STOPPING+CORE-0+TASKS-3)

model_targets := $(addprefix model-holds/,$(model_holds)) $(addprefix model-fails/,$(model_fails))
model_deep_targets := $(addprefix model-holds/,$(model_deep))

.PHONY: model model-deep $(model_targets) $(model_deep_targets)
ci_checks += model

model: $(model_targets)
model-deep: model $(model_deep_targets)

$(model_targets) $(model_deep_targets): model-%:
	$(Q)CC="$(CC)" tests/model/check $(BUILD)/model/$(*F) $(*D) $(subst -,=,$(subst +, ,$(*F)))
