/* PTX for the device's architecture, in the newest version that its driver reads. With LLVM's default
 * options, the back end contracts nothing and writes `.rn`, so ptxas contracts nothing either. */
#include "frontend/frontend.h"
#include "target/target.h"
#include <stdio.h>

enum { FIRST_WITH_FLOAT_PAIRS = 100 };

/* Both tables run from new to old. */
static const struct {
  uint32_t driver, ptx;
} versions[] = {{13000, 90}, {12090, 88}, {12080, 87}, {12050, 85}, {12040, 84},
                {12030, 83}, {12020, 82}, {12010, 81}, {12000, 80}, {11080, 78}};

static const struct {
  uint32_t capability, first_ptx;
} architectures[] = {{121, 88}, {120, 87}, {110, 90}, {103, 88}, {100, 86}, {90, 78},
                     {89, 78},  {87, 74},  {86, 71},  {80, 70},  {75, 63}};

static void initialize(void) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

static kf_status choose_processor(const kf_device_info *device, kfjit_processor *processor) {
  uint32_t ptx = 0;
  for (size_t i = 0; i < KF_COUNT(versions) && !ptx; i++)
    if (versions[i].driver <= device->driver_version) ptx = versions[i].ptx;
  if (!ptx)
    return kf_fail(KF_UNSUPPORTED, "kfuse needs a driver for CUDA 11.8 or later, and this one is for %u.%u",
                   device->driver_version / 1000, device->driver_version % 1000 / 10);
  for (size_t i = 0; i < KF_COUNT(architectures); i++) {
    if (architectures[i].capability > device->compute_capability || architectures[i].first_ptx > ptx)
      continue;
    char cpu[16], features[16];
    snprintf(cpu, sizeof cpu, "sm_%u", architectures[i].capability);
    snprintf(features, sizeof features, "+ptx%u", ptx);
    return kfjit_name_processor("nvptx64-nvidia-cuda", cpu, features, LLVMCodeGenLevelAggressive, processor);
  }
  return kf_fail(KF_UNSUPPORTED, "kfuse needs sm_75 or later, and this GPU is sm_%u",
                 device->compute_capability);
}

/* The driver takes such edges in a graph from CUDA 12.3 on. */
static bool overlaps_launches(const kf_device_info *device) {
  return device->compute_capability >= 90 && device->driver_version >= 12030;
}

static kf_status optimize(kfjit *jit, LLVMModuleRef ir) {
  KF_TRY(kfjit_run_passes(jit, ir, "default<O3>"));
  return kfjit_unroll_short_loops(jit, ir);
}

static kf_status lower(kfjit *jit, LLVMModuleRef ir, kfjit_code *code) {
  KF_TRY(kfjit_lower_divisions(jit, ir));
  /* ptxas up to 13.0 contracts pairs of floats even if they name their rounding. */
  if (jit->device.compute_capability >= FIRST_WITH_FLOAT_PAIRS)
    KF_TRY(kfjit_run_passes(jit, ir, "function(scalarizer)"));
  kfjit_hide_constants(ir);
  kfjit_lower_packed_atomics(jit, ir);
  KF_TRY(kfjit_emit(jit, ir, LLVMAssemblyFile, code));
  return kfjit_avoid_ptxas_faults(code);
}

const kfjit_target kfjit_nvptx_target = {.name = "nvptx",
                                         .runs_ptx = true,
                                         .overlaps_launches = overlaps_launches,
                                         .optimize = optimize,
                                         .initialize = initialize,
                                         .choose_processor = choose_processor,
                                         .lower = lower};
