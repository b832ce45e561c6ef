/* A plan as text, and back. docs/plans.md has the syntax. */
#ifndef KFUSE_JIT_PLAN_TEXT_H
#define KFUSE_JIT_PLAN_TEXT_H

#include "plan/plan.h"

/* In the scope's memory. */
const char *print_plan(const plan *whole);
/* Ends the run with an error that names the line. What parses need not be right: the checker says. */
const plan *parse_plan(const region *r, const char *text);

#endif
