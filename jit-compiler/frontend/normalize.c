/* The pipeline that every module goes through at load. Inline PTX is lifted before any optimization, since
 * its attributes lie, and floating point is made explicit before inlining, which loses a function's mode. */
#include "frontend/frontend.h"

static const struct step {
  const char *name;
  kf_status (*run)(kfjit *jit, LLVMModuleRef ir);
  const char *then; /* LLVM's passes */
} steps[] = {
    {"libdevice", kfjit_link_libdevice, NULL},
    {"symbols", kfjit_prepare_symbols, "function(lower-constant-intrinsics),globaldce"},
    {"check-size", kfjit_check_size, NULL},
    {"promises", kfjit_drop_promises, NULL},
    {"intrinsics", kfjit_rewrite_intrinsics, NULL},
    {"inline-ptx", kfjit_lift_inline_ptx, NULL},
    {"stack", kfjit_promote_stack, "function(instsimplify,scalarizer,early-cse,simplifycfg)"},
    {"shifts", kfjit_clamp_shifts, NULL},
    {"floats", kfjit_make_floats_explicit, "always-inline,globaldce"},
    {"carries", kfjit_place_carry_flags, NULL},
    {"stack", kfjit_promote_stack, NULL},
    {"copies", kfjit_split_copies, NULL},
    {"stack", kfjit_promote_stack, "function(early-cse)"},
    {"pointers", kfjit_recover_pointers, "function(adce)"},
    {"freeze", kfjit_freeze_values, "function(instcombine<no-verify-fixpoint>,simplifycfg),globaldce"},
    {"unreachable", kfjit_end_unreachable, NULL},
    {"intrinsics", kfjit_rewrite_intrinsics, NULL}, /* the inliner adds hints of its own */
    {"literals", kfjit_embed_literals, NULL},
    {"check-target", kfjit_check_target, NULL},
    {"check-limits", kfjit_check_limits, NULL},
};

static kf_status run(kfjit *jit, LLVMModuleRef ir, const struct step *step) {
  KF_TRY(step->run(jit, ir));
  return step->then ? kfjit_run_passes(jit, ir, step->then) : KF_OK;
}

kf_status kfjit_normalize(kfjit *jit, LLVMModuleRef ir) {
  for (size_t i = 0; i < KF_COUNT(steps); i++) KF_TRY(run(jit, ir, &steps[i]));
  return KF_OK;
}

kf_status kfjit_run_step(kfjit *jit, LLVMModuleRef ir, const char *name, size_t length) {
  for (size_t i = 0; i < KF_COUNT(steps); i++)
    if (ir_skip(name, steps[i].name) == name + length) return run(jit, ir, &steps[i]);
  return kf_fail(KF_NOT_FOUND, "there is no pass '%.*s'", (int)length, name);
}
