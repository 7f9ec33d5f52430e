/* libtpool's side of the workloads. Each runs on a pool made as any program would make it. */
#pragma once

#include "bench.h"

#include <tpool.h>

/* Prestarted, and set up for the workload that is running. */
extern struct tpool *pool;

void timer_churn(void);
void timer_reset(void);
void timer_reset_bare(void);
void timer_lateness_1ms(void);
void timer_lateness_10k(void);
