/* The intrinsics that kfuse knows. NVVM's arithmetic becomes the PTX that it stands for, so that the PTX
 * reader alone decides what each instruction means, and LLVM cannot fold an approximation another way. */
#include "frontend/frontend.h"
#include <stdio.h>
#include <string.h>

#define SREG "nvvm.read.ptx.sreg."

static const kfjit_intrinsic known[] = {
    {"abs smax smin umax umin scmp ucmp ctpop ctlz cttz bswap bitreverse fshl fshr sadd ssub uadd usub "
     "smul.with umul.with fma fabs copysign sqrt floor ceil trunc rint nearbyint round roundeven maximumnum "
     "minimumnum maximum minimum is.fpclass fptosi.sat fptoui.sat ptrmask memcpy memmove memset trap",
     0, true},
    {SREG "tid " SREG "ntid " SREG "ctaid " SREG "nctaid nvvm.barrier.cta nvvm.bar.warp.sync nvvm.shfl.sync "
          "nvvm.vote.all.sync nvvm.vote.any.sync nvvm.vote.uni.sync nvvm.vote.ballot.sync nvvm.match "
          "nvvm.activemask",
     0, true},
    {"nvvm.redux.sync.add nvvm.redux.sync.min nvvm.redux.sync.max nvvm.redux.sync.umin nvvm.redux.sync.umax "
     "nvvm.redux.sync.and nvvm.redux.sync.or nvvm.redux.sync.xor",
     80, true},
    {"debugtrap stacksave stackrestore readcyclecounter readsteadycounter nvvm.exit nvvm.membar "
     "nvvm.nanosleep "
     "nvvm.isspacep.global nvvm.isspacep.local nvvm.isspacep.const nvvm.atomic nvvm.tex nvvm.tld4 nvvm.txq "
     "nvvm.suld nvvm.sust nvvm.suq " SREG "clock " SREG "clock64 " SREG "globaltimer " SREG "smid " SREG
     "nsmid " SREG "warpid " SREG "nwarpid " SREG "gridid " SREG "dynamic_smem_size " SREG "total_smem_size",
     0, false},
    {"nvvm.wmma nvvm.ldmatrix.sync.aligned.m8n8 nvvm.cp.async.ca nvvm.cp.async.cg nvvm.cp.async.commit.group "
     "nvvm.cp.async.wait",
     80, false},
    {"nvvm.barrier.cluster nvvm.fence.sc.cluster nvvm.mapa nvvm.getctarank nvvm.isspacep.shared.cluster "
     "nvvm.is_explicit_cluster " SREG "clusterid " SREG "nclusterid " SREG "cluster",
     90, false},
    {"nvvm.isspacep.shared " SREG "envreg1 " SREG "envreg2", 0, false},
};

const kfjit_intrinsic *kfjit_find_intrinsic(const char *name) {
  name = ir_skip(name, "llvm.");
  for (size_t i = 0; name && i < KF_COUNT(known); i++)
    if (ir_name_in(name, known[i].names)) return &known[i];
  return NULL;
}

typedef struct spelling {
  const char *nvvm, *ptx;
} spelling;

static const spelling whole_names[] = {{"d2i.lo", "{.reg .b32 t; mov.b64 {$0, t}, $1;}"},
                                       {"d2i.hi", "{.reg .b32 t; mov.b64 {t, $0}, $1;}"},
                                       {"lohi.i2d", "mov.b64 $0, {$1, $2};"},
                                       {"sqrt.f", "sqrt.rn.f32"},
                                       {"div.full", "div.full.f32"},
                                       {"div.full.ftz", "div.full.ftz.f32"},
                                       {"prmt", "prmt.b32"},
                                       {"fns", "fns.b32"},
                                       {"idp4a.s.s", "dp4a.s32.s32"},
                                       {"idp4a.u.u", "dp4a.u32.u32"},
                                       {"idp4a.s.u", "dp4a.s32.u32"},
                                       {"idp4a.u.s", "dp4a.u32.s32"},
                                       {"fshl.clamp.i32", "shf.l.clamp.b32 $0, $2, $1, $3;"},
                                       {"fshr.clamp.i32", "shf.r.clamp.b32 $0, $2, $1, $3;"},
                                       {"f2h.rn", "cvt.rn.f16.f32"},
                                       {"f2h.rn.ftz", "cvt.rn.ftz.f16.f32"},
                                       {"read.ptx.sreg.warpsize", "mov.u32 $0, 32;"},
                                       {"read.ptx.sreg.laneid", "mov.u32 $0, %laneid;"},
                                       {"read.ptx.sreg.lanemask.eq", "mov.u32 $0, %lanemask_eq;"},
                                       {"read.ptx.sreg.lanemask.lt", "mov.u32 $0, %lanemask_lt;"},
                                       {"read.ptx.sreg.lanemask.le", "mov.u32 $0, %lanemask_le;"},
                                       {"read.ptx.sreg.lanemask.gt", "mov.u32 $0, %lanemask_gt;"},
                                       {"read.ptx.sreg.lanemask.ge", "mov.u32 $0, %lanemask_ge;"},
                                       {NULL, NULL}};

static const spelling operations[] = {{"add", "add"},          {"mul", "mul"},       {"div", "div"},
                                      {"fma", "fma"},          {"rcp", "rcp"},       {"sqrt", "sqrt"},
                                      {"rsqrt", "rsqrt"},      {"sin", "sin"},       {"cos", "cos"},
                                      {"ex2", "ex2"},          {"lg2", "lg2"},       {"fabs", "abs"},
                                      {"fmax", "max"},         {"fmin", "min"},      {"floor", "cvt.rmi"},
                                      {"ceil", "cvt.rpi"},     {"trunc", "cvt.rzi"}, {"round", "cvt.rni"},
                                      {"saturate", "cvt.sat"}, {"mulhi", "mul.hi"},  {"mul24", "mul24.lo"},
                                      {"sad", "sad"},          {NULL, NULL}};

static const spelling types[] = {
    {"f", "f32"},     {"d", "f64"},       {"f32", "f32"},       {"f64", "f64"},     {"f16", "f16"},
    {"bf16", "bf16"}, {"f16x2", "f16x2"}, {"bf16x2", "bf16x2"}, {"v2f16", "f16x2"}, {"v2bf16", "bf16x2"},
    {"s", "s16"},     {"us", "u16"},      {"i", "s32"},         {"ui", "u32"},      {"ll", "s64"},
    {"ull", "u64"},   {NULL, NULL}};

static const char *spell(const spelling *table, const char *start, const char *end) {
  for (; table->nvvm; table++)
    if (ir_skip(start, table->nvvm) == end) return table->ptx;
  return NULL;
}

enum { LONGEST_PTX = 96 };

/* Most names are OPERATION.MODIFIERS.TYPE or FROM2TO.MODIFIERS. */
static bool spell_as_ptx(const char *name, char ptx[LONGEST_PTX]) {
  const char *end = strchr(name, 0), *first = strchr(name, '.'), *last = strrchr(name, '.');
  const char *whole = spell(whole_names, name, end);
  if (whole) return snprintf(ptx, LONGEST_PTX, "%s", whole);
  if (!first) return false;
  const char *operation = spell(operations, name, first), *type = spell(types, last + 1, end);
  if (operation && type) {
    bool converts = ir_skip(operation, "cvt");
    snprintf(ptx, LONGEST_PTX, "%s%.*s.%s%s%s", operation, (int)(last - first), first, type,
             converts ? "." : "", converts ? type : "");
    char *nan = strstr(ptx, ".nan");
    if (nan) nan[1] = nan[3] = 'N';
    return true;
  }
  const char *two = memchr(name, '2', first - name);
  const char *from = two ? spell(types, name, two) : NULL, *to = two ? spell(types, two + 1, first) : NULL;
  if (!from || !to || end - first < 3) return false;
  return snprintf(ptx, LONGEST_PTX, "cvt%.3s%s%s.%s.%s", first, *to == 'f' ? "" : "i", first + 3, to, from);
}

static void rewrite(ir_builder *e, LLVMValueRef call) {
  const char *name = ir_skip(ir_callee_name(call), "llvm.");
  if (!name) return;
  if (ir_name_in(name,
                 "lifetime assume experimental.noalias.scope.decl invariant.end donothing sideeffect")) {
    LLVMInstructionEraseFromParent(call);
    return;
  }
  ir_before(e, call);
  LLVMValueRef arguments[3];
  unsigned count = LLVMGetNumArgOperands(call);
  if (count > KF_COUNT(arguments)) return;
  for (unsigned i = 0; i < count; i++) arguments[i] = LLVMGetOperand(call, i);
  char ptx[LONGEST_PTX];
  if (count && ir_name_in(name, "expect"))
    ir_replace(call, arguments[0]);
  else if (ir_name_in(name, "convert.from.fp16.f32 convert.to.fp16.f32"))
    ir_replace(call, ir_call_ptx(e, LLVMTypeOf(call) == e->f32 ? "cvt.f32.f16" : "cvt.rn.f16.f32",
                                 LLVMTypeOf(call), arguments, count));
  else if (count && ir_name_in(name, "nvvm.ldu"))
    ir_replace(call, LLVMBuildLoad2(e->b, LLVMTypeOf(call), arguments[0], ""));
  else if ((name = ir_skip(name, "nvvm.")) && LLVMGetIntrinsicID(LLVMGetCalledValue(call)) &&
           spell_as_ptx(name, ptx))
    ir_replace(call, ir_call_ptx(e, ptx, LLVMTypeOf(call), arguments, count));
}

kf_status kfjit_rewrite_intrinsics(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  ir_builder e = ir_builder_create(ir);
  IR_EACH_FUNCTION (function, ir)
    IR_EACH_INSTRUCTION (instruction, function) rewrite(&e, instruction);
  return KF_OK;
}
